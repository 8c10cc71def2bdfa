defaults:
  - Ant
  - _self_

name: AllegroKuka
