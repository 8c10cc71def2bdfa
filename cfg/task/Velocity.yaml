defaults:
  - /preset/task/Velocity

name: Velocity
target: pql_hydra.tasks.legged.velocity:Velocity
value_limit: 1000
