defaults:
  - Ant
  - _self_

name: HumanoidAMP
