defaults:
  - Ant
  - _self_

name: AllegroHandADR
