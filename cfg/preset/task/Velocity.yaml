# @package presets
sim:
  max_contacts: 64
  max_constraints: 320
