# A student copies a teacher's actions in the states that it reaches itself (Ross et al. 2011).
# These values are tuned on a CPU. A preset for the hardware or the task may replace any of them.
defaults:
  - optional /preset/algo/distill: ${preset}

name: distill
engine: on_policy # learns from each rollout, and keeps no replay
teacher: null # a run or a checkpoint
exploration: 0.05 # standard deviation of the noise on the student's actions

# Rollouts
horizon: 8 # steps of each environment in a rollout
epochs: 2 # passes over a rollout
minibatches: 4 # updates in a pass

# Optimiser
optimizer: soap # or adam
actor_lr: 1.0e-3 # the policy's initial learning rate
lr_halving_updates: 3000 # updates after which learning rates have halved
lr_decay_updates: auto # length of their linear decay: auto follows the budget
lr_final_scale: 0.1 # the share left at the end of that decay
weight_decay: 0.03 # decoupled, as in AdamW
max_grad_norm: null # gradient clipping: null is none
average_tau: 0.05 # step of the averaged policy that is evaluated and exported

# Networks
body: mlp # the hidden layers: or residual, or your own package.module:Class
actor_hidden: [256, 128] # layer widths
memory: none # or gru, lstm: a recurrent cell, whose output the hidden layers see too
memory_size: 64 # its width
activation: elu # or relu, silu
quiet_start: true # initialise the last layers near zero
normalize_obs: true # by their running mean and variance

# Augmentation
symmetry: false # true mirrors half of each batch, and auto does if the task passes the check
