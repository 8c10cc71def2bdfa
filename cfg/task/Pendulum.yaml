name: Pendulum
target: pql_hydra.tasks.pendulum:Pendulum
presets:
  any:
    max_seconds: 30
    topology.transitions_per_update: 32 # so that budgets of 50,000 steps are enough
