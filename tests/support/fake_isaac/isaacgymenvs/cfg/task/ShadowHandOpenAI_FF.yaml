defaults:
  - Ant
  - _self_

name: ShadowHand
env:
  maxConsecutiveSuccesses: 50
