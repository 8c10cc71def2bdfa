name: ShadowHand
library: isaacgym
id: ShadowHand
reward_scale: 0.01 # as in the PQL paper
presets:
  any:
    max_seconds: 4800
