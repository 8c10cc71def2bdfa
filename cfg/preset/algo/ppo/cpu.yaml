# @package presets
num_envs: 512
