# Every key is described in docs/configuration.md.
# The `presets` node comes from preset/: by hardware, then algorithm, then task.
defaults:
  - _self_
  - optional preset/hardware: ${preset}
  - algo: tqc
  - sim: auto
  - task: Ant
  - topology: pql
  - logger: wandb
  - preset: auto # last, or the files above could not refer to it
  - override hydra/launcher: slots
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

format_version: 3 # of this file, and of every config.yaml that a run saves
num_envs: ${presets.num_envs}
seed: 0
device: auto
preset: auto
threads: auto
compile: true
mixed_precision: true
cuda_graphs: true
max_steps: null
max_seconds: ${presets.max_seconds}
stop_at_return: null
name: null
resume: null
init_from: null
log_every_seconds: 5
hang_seconds: 600

algo:
  target: null
  gamma: ${presets.algo.gamma}
  horizon_growth_updates: ${presets.algo.horizon_growth_updates}
  tau: ${presets.algo.tau}
  n_step: ${presets.algo.n_step}
  batch_size: ${presets.algo.batch_size}
  replay_recency: ${presets.algo.replay_recency}
  warmup_steps: ${presets.algo.warmup_steps}
  noise_correlation: ${presets.algo.noise_correlation}
  optimizer: ${presets.algo.optimizer}
  actor_lr: ${presets.algo.actor_lr}
  critic_lr: ${presets.algo.critic_lr}
  lr_halving_updates: ${presets.algo.lr_halving_updates}
  lr_decay_updates: ${presets.algo.lr_decay_updates}
  lr_final_scale: ${presets.algo.lr_final_scale}
  weight_decay: ${presets.algo.weight_decay}
  average_tau: ${presets.algo.average_tau}
  actor_hidden: ${presets.algo.actor_hidden}
  critic_hidden: ${presets.algo.critic_hidden}
  activation: ${presets.algo.activation}
  layer_norm: ${presets.algo.layer_norm}
  quiet_start: ${presets.algo.quiet_start}
  max_grad_norm: ${presets.algo.max_grad_norm}
  normalize_obs: true
  num_critics: 2

task:
  target: null
  library: null
  id: null
  kwargs: {}
  randomize: true
  history: 1
  revision: 2
  reward_scale: ${presets.task.reward_scale}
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
  target: null
  threads: auto
  max_contacts: ${presets.sim.max_contacts}
  max_constraints: ${presets.sim.max_constraints}

topology:
  replay_capacity: ${presets.topology.replay_capacity}
  transitions_per_tick: ${presets.topology.transitions_per_tick}
  transitions_per_update: ${presets.topology.transitions_per_update}
  value_updates_per_policy_update: ${presets.topology.value_updates_per_policy_update}
  actor_steps_per_tick: ${presets.topology.actor_steps_per_tick}
  value_updates_per_tick: ${presets.topology.value_updates_per_tick}
  policy_updates_per_tick: ${presets.topology.policy_updates_per_tick}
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
  upload_checkpoint: false

eval:
  episodes: ${presets.eval.episodes}
  every_seconds: ${presets.eval.every_seconds}
  max_episode_steps: auto

checkpoint:
  every_seconds: 60
  replay: false
  keep_every_steps: null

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
        +experiment=NAME   Repeat a run that the docs report
        -m                 Sweep: algo=sac,td3,tqc seed=0,1,2
        resume=FOLDER      Continue a run or a sweep
        --hydra-help       Hydra's other flags

      Groups:
      $APP_CONFIG_GROUPS
      Keys:
      $CONFIG
