name: swing
target: my_simulator:Swing
gravity: 10.0
