name: ShadowHand
library: isaacgym
id: ShadowHand
presets:
  any:
    max_seconds: 4800
