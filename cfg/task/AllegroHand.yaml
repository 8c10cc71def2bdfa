name: AllegroHand
library: isaacgym
id: AllegroHand
presets:
  any:
    max_seconds: 4800
