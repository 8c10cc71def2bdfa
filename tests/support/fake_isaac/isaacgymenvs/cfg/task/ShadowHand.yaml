defaults:
  - Ant
  - _self_

name: ShadowHand
