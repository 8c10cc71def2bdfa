# @package _global_
defaults:
  - ray@hydra.launcher

hydra:
  launcher:
    ray:
      init:
        include_dashboard: false
      remote:
        num_cpus: 1
        num_gpus: 0
  job:
    env_set:
      PQL_HYDRA_CORES: ${hydra.launcher.ray.remote.num_cpus}
      PQL_HYDRA_GPUS: ${hydra.launcher.ray.remote.num_gpus}
