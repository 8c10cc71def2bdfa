name: warp
