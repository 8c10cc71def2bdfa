name: Cartpole
target: pql_hydra.tasks.cartpole:Cartpole
library: isaacgym
id: Cartpole
presets:
  any:
    max_seconds: 40
    eval.every_seconds: 5
  cpu:
    num_envs: 256
    algo.batch_size: 256
    algo.warmup_steps: 4096
    algo.lr_decay_updates: 10000
