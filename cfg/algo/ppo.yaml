defaults:
  - optional /preset/algo/ppo: ${preset}

name: ppo
horizon: ${presets.algo.horizon}
epochs: ${presets.algo.epochs}
minibatches: ${presets.algo.minibatches}
gae_lambda: 0.95
clip_range: 0.2
target_kl: 0.03
entropy_coef: 0.0
bounds_coef: 0.01
initial_std: 0.4
without: [
  algo.horizon_growth_updates, algo.tau, algo.n_step, algo.batch_size, algo.replay_recency,
  algo.warmup_steps, algo.noise_correlation, algo.num_critics,
  topology.replay_capacity, topology.transitions_per_tick, topology.transitions_per_update,
  topology.value_updates_per_policy_update, topology.actor_steps_per_tick,
  topology.value_updates_per_tick, topology.policy_updates_per_tick, topology.sync_interval,
]
