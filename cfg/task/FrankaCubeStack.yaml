defaults:
  - /preset/task/FrankaCubeStack

name: FrankaCubeStack
target: pql_hydra.tasks.manipulation.franka:FrankaCubeStack
library: isaacgym
id: FrankaCubeStack
