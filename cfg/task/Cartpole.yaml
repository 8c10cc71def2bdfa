defaults:
  - /preset/task/Cartpole

name: Cartpole
target: pql_hydra.tasks.cartpole:Cartpole
library: isaacgym
id: Cartpole
