# @package presets
topology:
  transitions_per_update: 170 # its physics is slow, which leaves time for twice the updates
