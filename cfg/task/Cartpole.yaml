name: Cartpole
target: pql_hydra.tasks.cartpole:Cartpole
library: isaacgym
id: Cartpole
presets:
  any:
    max_seconds: 40
