name: Pendulum
target: pql_hydra.tasks.pendulum:Pendulum
presets:
  any:
    max_seconds: 30
