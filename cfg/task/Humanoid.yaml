name: Humanoid
target: pql_hydra.tasks.locomotion:Humanoid
library: isaacgym
id: Humanoid
value_limit: 1000
presets:
  cpu:
    max_seconds: 1800
    algo.top_quantiles_to_drop_per_net: 2
    topology.replay_capacity: 1000000
  gpu:
    task.reward_scale: 0.01 # as in the PQL paper
