name: plain
target: lab:Plain
noise_std: 0.2
