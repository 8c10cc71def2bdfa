# Any continuous-action Gymnasium environment: task=gym task.id=HalfCheetah-v5
name: gym
library: gym
value_limit: 1.0e+9
presets:
  any: # a slow simulator: few worlds, and more updates for each transition
    num_envs: 32
    max_seconds: 600
    algo.batch_size: 512
    topology.transitions_per_tick: 256
    topology.transitions_per_update: 43
    eval.episodes: 16
