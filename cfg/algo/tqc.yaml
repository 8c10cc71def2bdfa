# Truncated Quantile Critics (Kuznetsov et al. 2020).
# These values are tuned on a CPU. A preset for the hardware or the task may replace any of them.
defaults:
  - optional /preset/algo/sac: ${preset}
  - optional /preset/algo/tqc: ${preset}

name: tqc
engine: off_policy # learns from replay, on the schedule in topology/pql.yaml

# Quantiles
num_quantiles: 8 # outputs of each critic
top_quantiles_to_drop_per_net: 1 # highest target quantiles left out, for each critic
huber_threshold: auto # half of the targets' mean size. The paper has 1

# Entropy
alpha: auto # or a number, for a fixed temperature in units of the task's reward
initial_alpha: 0.004 # of the learned temperature
alpha_lr: 5.0e-3 # its learning rate
target_entropy_per_action: -0.5 # times the number of actions

# Targets and replay
gamma: 0.99 # discount
horizon_growth_updates: 24000 # value updates over which 1 / (1 - gamma) grows from half to full
n_step: 3 # steps summed in a target
tau: 0.15 # how far target networks move at each update
batch_size: 1024 # transitions in each update
replay_recency: 2.0 # 1 samples uniformly, and more favours new transitions
warmup_steps: 4096 # transitions with random actions before learning starts
noise_correlation: 0.0 # of exploration noise from one step to the next

# Optimiser
optimizer: soap # or adam
actor_lr: auto # the policy's initial learning rate: 0.002 for up to two actions, 0.001 from eight
critic_lr: 4.0e-3 # the critic's initial learning rate
lr_halving_updates: 3000 # value updates after which learning rates have halved
lr_decay_updates: auto # length of their linear decay: auto follows the budget
lr_final_scale: 0.1 # the share left at the end of that decay
weight_decay: 0.03 # decoupled, as in AdamW
max_grad_norm: null # gradient clipping: null is none
average_tau: auto # step of the averaged policy that is evaluated and exported: auto falls to 0.001

# Networks
body: mlp # the hidden layers: or residual, or your own package.module:Class
actor_hidden: [128, 128] # layer widths
critic_hidden: [128, 128] # layer widths
num_critics: 2 # members of the ensemble
activation: elu # or relu, silu
layer_norm: true # in the critic only
quiet_start: true # initialise the last layers near zero
normalize_obs: true # by their running mean and variance

# Augmentation
symmetry: false # true mirrors half of each batch, and auto does if the task passes the check
demos: null # episodes to learn from too: an .npz file, or a Minari data set
demo_share: 0.25 # their share of each batch
imitation: auto # weight of a loss that copies their actions: auto is 1 if their rewards are sparse, or 0
hindsight: 0.0 # the share of each batch whose goal is replaced by one reached later in its episode
