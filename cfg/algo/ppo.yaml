# Proximal Policy Optimization (Schulman et al. 2017).
# These values are tuned on a CPU. A preset for the hardware or the task may replace any of them.
defaults:
  - optional /preset/algo/ppo: ${preset}

name: ppo
engine: on_policy # learns from each rollout, and keeps no replay

# Rollouts
horizon: 16 # steps of each environment in a rollout
epochs: 4 # passes over a rollout
minibatches: 4 # updates in a pass

# Objective
gamma: 0.99 # discount
gae_lambda: 0.95 # of generalised advantage estimation
clip_range: 0.2 # of the probability ratio
target_kl: 0.03 # the policy's learning rate adapts to reach this in each rollout
entropy_coef: 0.0 # weight of the entropy bonus
bounds_coef: 0.01 # weight of the penalty on means out of range
initial_std: 0.4 # standard deviation of actions, whose range is -1 to 1

# Optimiser
optimizer: soap # or adam
actor_lr: 5.0e-4 # the policy's initial learning rate
critic_lr: 2.0e-3 # the critic's initial learning rate
lr_halving_updates: 1000 # updates after which learning rates have halved
lr_decay_updates: auto # length of their linear decay: auto follows the budget
lr_final_scale: 0.1 # the share left at the end of that decay
weight_decay: 0.0 # decoupled, as in AdamW
max_grad_norm: 1.0 # gradient clipping: null is none
average_tau: 0.01 # step of the averaged policy that is evaluated and exported

# Networks
body: mlp # the hidden layers: or residual, or your own package.module:Class
actor_hidden: [128, 128] # layer widths
critic_hidden: [128, 128] # layer widths
memory: none # or gru, lstm: a recurrent cell, whose output the hidden layers see too
memory_size: 64 # its width
activation: elu # or relu, silu
layer_norm: true # in the critic only
quiet_start: true # initialise the last layers near zero
normalize_obs: true # by their running mean and variance

# Augmentation
symmetry: false # true mirrors half of each batch, and auto does if the task passes the check
