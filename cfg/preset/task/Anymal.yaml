# @package presets
max_seconds: 1800
