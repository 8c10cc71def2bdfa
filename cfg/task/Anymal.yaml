name: Anymal
library: isaacgym
id: Anymal
reward_scale: 1.0 # as in the PQL paper
presets:
  any:
    max_seconds: 1800
