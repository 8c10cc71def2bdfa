name: mjlab
