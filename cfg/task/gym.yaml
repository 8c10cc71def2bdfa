# Any continuous-action Gymnasium environment: task=gym task.id=HalfCheetah-v5
defaults:
  - /preset/task/gym

name: gym
library: gym
value_limit: 1.0e+9
