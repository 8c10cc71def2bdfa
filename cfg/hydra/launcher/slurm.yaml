defaults:
  - submitit_slurm

cpus_per_task: 8
gpus_per_node: 1
mem_gb: 32
timeout_min: 240
signal_delay_s: 90 # notice before the time limit, in which the job saves
max_num_timeout: 20 # how often a job that reaches the time limit is requeued
