name: Anymal
library: isaacgym
id: Anymal
presets:
  any:
    max_seconds: 1800
