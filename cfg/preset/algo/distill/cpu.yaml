# @package presets
num_envs: 256
max_seconds: 300
