defaults:
  - optuna

direction: maximize
n_trials: 20
n_jobs: 1
max_failure_rate: 1.0 # a diverged trial does not end the search
sampler:
  seed: 0
params:
  algo.actor_lr: tag(log, interval(1e-4, 3e-3))
  algo.critic_lr: tag(log, interval(1e-4, 6e-3))
  algo.tau: tag(log, interval(0.005, 0.2))
  algo.gamma: choice(0.95, 0.97, 0.99)
  algo.n_step: choice(1, 3, 5)
