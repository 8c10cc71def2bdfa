# @package presets
max_seconds: 4800
