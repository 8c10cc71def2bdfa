# @package presets
max_seconds: 900
