defaults:
  - /preset/task/AllegroHand

name: AllegroHand
target: pql_hydra.tasks.manipulation.hands:AllegroHand
library: isaacgym
id: AllegroHand
