# Twin Delayed DDPG (Fujimoto et al. 2018).
# These values are tuned on a CPU. A preset for the hardware or the task may replace any of them.

name: td3
engine: off_policy # learns from replay, on the schedule in topology/pql.yaml

# Noise and the policy's loss
exploration_min: 0.05 # standard deviation of action noise in the first environment
exploration_max: 0.4 # and in the last
target_noise: 0.2 # standard deviation of target policy smoothing
target_noise_clip: 0.5 # its limit
target_policy: true # false takes target actions from the newest policy
policy_critic: first # or min: the critic that the policy climbs
saturation_penalty: 0.01 # keeps the policy's outputs from sticking at their bounds

# The critics' output
critic_head: scalar # or categorical, which the next two keys are for
num_atoms: 51 # of the value distribution
value_range: auto # the largest atom: auto is 1 / (1 - gamma)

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
actor_lr: 2.0e-3 # the policy's initial learning rate
critic_lr: 3.0e-3 # the critic's initial learning rate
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
