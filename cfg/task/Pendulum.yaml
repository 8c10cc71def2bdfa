defaults:
  - /preset/task/Pendulum

name: Pendulum
target: pql_hydra.tasks.pendulum:Pendulum
