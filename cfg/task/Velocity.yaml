defaults:
  - /preset/task/Velocity
  - optional /preset/task/Velocity: ${preset}

name: Velocity
target: pql_hydra.tasks.legged.velocity:Velocity
value_limit: 1000
