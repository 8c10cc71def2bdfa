defaults:
  - /preset/task/ShadowHand

name: ShadowHand
target: pql_hydra.tasks.manipulation.hands:ShadowHand
library: isaacgym
id: ShadowHand
