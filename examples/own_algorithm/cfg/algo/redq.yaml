# Every key that is not here comes from the base class: see cfg/algo/sac.yaml.
name: redq
target: my_algorithm:REDQ
num_critics: 10 # N in the paper
subset_size: 2 # M: how many of them each target takes the minimum of
