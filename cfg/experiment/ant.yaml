# @package _global_
# Three seeds of each algorithm, on its defaults.
defaults:
  - override /task: Ant

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: tqc,sac,td3
      seed: 0,1,2
