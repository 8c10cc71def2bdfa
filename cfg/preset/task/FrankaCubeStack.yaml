# @package presets
max_seconds: 3600
