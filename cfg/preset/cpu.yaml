# @package _global_
# Selects each cpu.yaml in the folders beside this file.
