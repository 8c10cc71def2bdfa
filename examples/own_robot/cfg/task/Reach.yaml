name: Reach
target: my_robot:Reach
kwargs:
  tolerance: 0.05
reward_scale: 1.0
presets: # this task's defaults, below anything that the user types
  any:
    max_seconds: 30
    eval.every_seconds: 10
  cpu:
    num_envs: 256
    algo.warmup_steps: 4096
