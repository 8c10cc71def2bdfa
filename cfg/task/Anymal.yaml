defaults:
  - /preset/task/Anymal

name: Anymal
target: pql_hydra.tasks.legged.anymal:Anymal
library: isaacgym
id: Anymal
