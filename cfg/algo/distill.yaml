defaults:
  - optional /preset/algo/distill: ${preset}

name: distill
teacher: null
horizon: ${presets.algo.horizon}
epochs: ${presets.algo.epochs}
minibatches: ${presets.algo.minibatches}
exploration: 0.05
without: [
  algo.horizon_growth_updates, algo.tau, algo.n_step, algo.batch_size, algo.replay_recency,
  algo.warmup_steps, algo.noise_correlation, algo.num_critics,
  topology.replay_capacity, topology.transitions_per_tick, topology.transitions_per_update,
  topology.value_updates_per_policy_update, topology.actor_steps_per_tick,
  topology.value_updates_per_tick, topology.policy_updates_per_tick, topology.sync_interval,
  algo.gamma, algo.critic_lr, algo.critic_hidden, algo.layer_norm,
]
