defaults:
  - Ant
  - _self_

name: AnymalTerrain
