name: Humanoid
target: pql_hydra.tasks.locomotion:Humanoid
library: isaacgym
id: Humanoid
value_limit: 1000
presets:
  gpu:
    task.reward_scale: 0.01 # as in the PQL paper
