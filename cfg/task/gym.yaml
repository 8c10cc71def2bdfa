# Any continuous-action Gymnasium environment: task=gym task.id=HalfCheetah-v5
name: gym
library: gym
value_limit: 1.0e+9
presets:
  any: # a slow simulator: few worlds, and many updates for each transition
    num_envs: 16
    max_seconds: 900
    algo.gamma: 0.99
    algo.tau: 0.01
    algo.n_step: 1
    algo.batch_size: 256
    algo.replay_recency: 1.0
    algo.average_tau: 0.01
    algo.weight_decay: 0.0
    algo.warmup_steps: 5000
    algo.noise_correlation: 0.0
    algo.actor_lr: 1.0e-3
    algo.critic_lr: 1.0e-3
    algo.lr_decay_updates: 200000
    algo.lr_final_scale: 0.3
    algo.initial_alpha: 1.0
    algo.target_entropy_per_action: -1.0
    algo.top_quantiles_to_drop_per_net: 2
    task.reward_scale: 1.0
    topology.replay_capacity: 1000000
    topology.value_updates_per_tick: 8
    topology.policy_updates_per_tick: 4
    eval.episodes: 16
