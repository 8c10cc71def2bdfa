# Every key is described in docs/configuration.md.
# The value `preset` is filled in from the task's own `presets`, or else from presets/.
defaults:
  - _self_
  - algo: tqc
  - task: Ant
  - sim: auto
  - topology: pql
  - logger: wandb
  - override hydra/launcher: slots
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

num_envs: preset
seed: 0
device: auto
preset: auto
threads: auto
compile: true
mixed_precision: true
max_steps: null
max_seconds: preset
resume: null
log_every_seconds: 5

algo:
  target: null
  gamma: preset
  tau: preset
  n_step: preset
  batch_size: preset
  replay_recency: preset
  warmup_steps: preset
  noise_correlation: preset
  optimizer: preset
  actor_lr: preset
  critic_lr: preset
  lr_halving_updates: preset
  lr_decay_updates: preset
  lr_final_scale: preset
  weight_decay: preset
  average_tau: preset
  actor_hidden: preset
  critic_hidden: preset
  activation: preset
  layer_norm: preset
  quiet_start: preset
  max_grad_norm: preset
  normalize_obs: true
  num_critics: 2

task:
  target: null
  library: null
  id: null
  kwargs: {}
  reward_scale: preset
  action_low: null
  action_high: null
  value_limit: 1.0e+4
  presets: {}
  # For Gymnasium only:
  vectorize: sync # async: one process for each world
  autoreset: same_step # or next_step
  privileged_keys: [] # entries of a dict observation that only the critics see
  info_keys: [] # entries of `info` to log, such as is_success

sim:
  threads: auto
  max_contacts: 32
  max_constraints: 128

topology:
  replay_capacity: preset
  transitions_per_tick: preset
  transitions_per_update: preset
  value_updates_per_policy_update: preset
  actor_steps_per_tick: preset
  value_updates_per_tick: preset
  policy_updates_per_tick: preset
  sync_interval: 1
  actor_device: null
  value_device: null
  policy_device: null

logger:
  mode: auto
  project: ${oc.env:WANDB_PROJECT,pql_hydra}
  entity: null
  group: null
  tags: []
  video: false

eval:
  episodes: preset
  every_seconds: preset

checkpoint:
  every_seconds: 60
  replay: false

hydra:
  output_subdir: null
  job:
    name: train
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/sweep-${now:%H-%M-%S}-${unique:}
    subdir: ${hydra.job.num}
  help:
    template: |
      Train a policy: python -m pql_hydra.train algo=tqc task=Ant num_envs=4096

        KEY=VALUE          Choose an option of a group, or set a key
        --config FILE      Read the same keys from a YAML file
        --config-dir DIR   Also look here for options, such as task/MyRobot.yaml
        -m                 Sweep: algo=sac,td3,tqc seed=0,1,2
        resume=FOLDER      Continue a run or a sweep
        --hydra-help       Hydra's other flags

      Groups:
      $APP_CONFIG_GROUPS
      Keys ("preset" is chosen for the device and the task when the run starts):
      $CONFIG
