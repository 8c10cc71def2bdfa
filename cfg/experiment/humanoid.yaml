# @package _global_
# Three seeds of TQC, on its defaults.
defaults:
  - override /task: Humanoid

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
