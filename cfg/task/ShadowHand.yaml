defaults:
  - /preset/task/ShadowHand

name: ShadowHand
library: isaacgym
id: ShadowHand
