# @package _global_
# The README's command.
defaults:
  - override /algo: tqc
  - override /task: Ant

num_envs: 4096
