# @package presets
max_seconds: 3600
sim:
  max_contacts: 64
  max_constraints: 320
