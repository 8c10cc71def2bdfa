name: Pole
target: lab:Pole
presets:
  any:
    eval.episodes: 2
