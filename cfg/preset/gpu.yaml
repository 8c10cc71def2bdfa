# @package _global_
# Selects each gpu.yaml in the folders beside this file.
