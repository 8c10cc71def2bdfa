params: {}
