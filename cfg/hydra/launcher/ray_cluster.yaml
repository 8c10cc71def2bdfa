# @package _global_
defaults:
  - ray_local

hydra:
  launcher:
    ray:
      init:
        address: auto # or RAY_ADDRESS
        object_store_memory: null # the cluster has its own
      remote:
        num_cpus: 4
        num_gpus: 1
