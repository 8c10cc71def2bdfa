defaults:
  - task: Ant
  - train: ${task}PPO
  - _self_

num_envs: ""
pipeline: gpu
sim_device: cuda:0
rl_device: cuda:0
headless: false
