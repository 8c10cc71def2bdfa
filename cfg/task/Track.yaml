defaults:
  - /preset/task/Track

name: Track
target: pql_hydra.tasks.tracking.track:Track
value_limit: 1000
