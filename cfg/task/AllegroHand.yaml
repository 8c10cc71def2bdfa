name: AllegroHand
library: isaacgym
id: AllegroHand
reward_scale: 0.01 # as in the PQL paper
presets:
  any:
    max_seconds: 4800
