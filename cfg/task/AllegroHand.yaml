defaults:
  - /preset/task/AllegroHand

name: AllegroHand
library: isaacgym
id: AllegroHand
