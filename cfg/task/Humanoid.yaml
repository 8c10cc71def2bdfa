name: Humanoid
target: pql_hydra.tasks.locomotion:Humanoid
library: isaacgym
id: Humanoid
value_limit: 1000
presets:
  cpu:
    max_seconds: 900
