# @package presets
max_seconds: 4800
sim:
  max_contacts: 64
  max_constraints: 320
