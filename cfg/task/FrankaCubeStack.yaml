defaults:
  - /preset/task/FrankaCubeStack

name: FrankaCubeStack
library: isaacgym
id: FrankaCubeStack
