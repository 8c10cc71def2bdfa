name: Pendulum
target: pql_hydra.tasks.pendulum:Pendulum
presets:
  any:
    max_seconds: 30
    eval.every_seconds: 5
  cpu:
    num_envs: 256
    algo.batch_size: 256
    algo.replay_recency: 1.0
    algo.noise_correlation: 0.0
    algo.actor_lr: 1.0e-3
    algo.critic_lr: 1.0e-3
    algo.top_quantiles_to_drop_per_net: 2
    algo.target_entropy_per_action: -1.0
    algo.initial_alpha: 0.01
    algo.average_tau: 0.02
    topology.value_updates_per_tick: 8
    topology.policy_updates_per_tick: 4
    algo.warmup_steps: 4096
    algo.lr_decay_updates: 10000
    topology.replay_capacity: 200000
