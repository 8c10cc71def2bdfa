name: Pendulum
target: pql_hydra.tasks.pendulum:Pendulum
presets:
  any:
    max_seconds: 30
    eval.every_seconds: 5
  cpu:
    num_envs: 256
    algo.batch_size: 256
    algo.warmup_steps: 4096
    algo.lr_decay_updates: 10000
    topology.replay_capacity: 200000
