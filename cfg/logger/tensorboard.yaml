# TensorBoard's event files, in the run folder. It needs the tensorboard extra.
name: tensorboard
