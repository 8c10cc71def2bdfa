# @package presets
max_seconds: 40
