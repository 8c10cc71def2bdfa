defaults:
  - optional /preset/task/Humanoid: ${preset}

name: Humanoid
target: pql_hydra.tasks.locomotion:Humanoid
library: isaacgym
id: Humanoid
value_limit: 1000
