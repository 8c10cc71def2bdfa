# Each group's keys are in its own folder, and docs/configuration.md describes them all.
# preset/ holds what differs by hardware or by task, and replaces the values here.
defaults:
  - _self_
  # Every run has the keys of these files, as it may be resumed with another option.
  - sim/mujoco
  - sim/warp
  - sim/auto
  - topology/pql
  - logger/wandb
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
num_envs: 256 # parallel environments
seed: 0
device: auto # or cpu, cuda, cuda:N
preset: auto # or cpu, gpu: the hardware whose defaults apply
threads: auto # torch threads for each role
compile: true # the updates and the actor's step
mixed_precision: true # bfloat16 in hidden layers, where the hardware has it
cuda_graphs: true # false keeps the streams and captures nothing
max_steps: null # budget in transitions. It lifts the default of max_seconds
max_seconds: 600 # budget in training time
stop_at: null # finish at the first evaluation whose eval.metric reaches this
stop_at_return: null # or whose return does
name: null # for the summary, W&B and reports
resume: null # a run or a sweep to continue, or last
init_from: null # a run or a checkpoint to take the weights from
log_every_seconds: 5 # between rows of metrics
hang_seconds: 600 # a simulator that takes longer over one tick has hung

algo:
  target: null # module:Class of your own algorithm

task: # the keys that every task has
  target: null # module:Class of a torch task
  library: null # or isaacgym, isaaclab, mjlab, gym
  id: null # the task's name in that library
  kwargs: {} # for the task's constructor, or the library's task config
  randomize: true # false switches off randomisation, noise and pushes
  history: 1 # observations that the policy sees at once
  revision: 2 # of the shipped tasks' behaviour. A run of 0.1.0 keeps 1
  reward_scale: auto # for learning only: auto keeps their root mean square at 0.1
  action_low: null # narrower bounds than the task's own
  action_high: null
  value_limit: 1.0e+4 # an environment whose state passes this has exploded
  presets: {} # this task's defaults for other keys, under `any`, `cpu` or `gpu`
  # For Gymnasium only:
  vectorize: sync # async: one process for each environment
  autoreset: same_step # or next_step
  privileged_keys: [] # entries of a dict observation that only the critics see
  info_keys: [] # entries of `info` to log, such as is_success

eval:
  episodes: 64 # deterministic ones, each in an environment of its own
  metric: return # or such as final_success: picks best.pt, and is what searches and reports compare
  lower_is_better: false # true for an error
  every_steps: auto # at step 0 and each multiple: auto is a twentieth of max_steps, or a little less
  every_seconds: auto # about 3.5% of the time goes on evaluation
  max_episode_steps: auto # where episodes are cut

checkpoint:
  every_seconds: 60 # between saves of latest.pt
  replay: false # also save replay and simulator state, so that a resume is exact
  keep_every_steps: null # also keep a step_*.pt this often

presets:
  fewest_updates: 0 # that a short max_steps should still give, by lowering transitions_per_update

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
