# @package _global_
# TQC on three of Gymnasium's robots, with one thread.
defaults:
  - override /task: gym
  - override /topology: serial

threads: 1
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task.id: HalfCheetah-v5,Hopper-v5,Walker2d-v5
