name: FrankaCubeStack
library: isaacgym
id: FrankaCubeStack
reward_scale: 0.1 # as in the PQL paper
presets:
  any:
    max_seconds: 3600
