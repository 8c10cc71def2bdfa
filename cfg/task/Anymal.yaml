defaults:
  - /preset/task/Anymal

name: Anymal
library: isaacgym
id: Anymal
