name: FrankaCubeStack
library: isaacgym
id: FrankaCubeStack
presets:
  any:
    max_seconds: 3600
