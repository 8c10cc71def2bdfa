name: Pendulum
target: pql_hydra.tasks.pendulum:Pendulum
presets:
  any:
    max_seconds: 30
    # More updates for each transition, so that a budget of 50,000 steps is enough.
    topology.transitions_per_update: 32
    topology.value_updates_per_policy_update: 1
