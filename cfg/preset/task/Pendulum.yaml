# @package presets
max_seconds: 30
topology: # more updates for each transition, so that a budget of 50,000 steps is enough
  transitions_per_update: 32
  value_updates_per_policy_update: 1
