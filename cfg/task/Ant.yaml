name: Ant
target: pql_hydra.tasks.locomotion:Ant
library: isaacgym
id: Ant
value_limit: 1000
presets:
  gpu:
    task.reward_scale: 0.01 # as in the PQL paper
