# @package _global_
# Replaced by cpu or gpu, to suit the device.
