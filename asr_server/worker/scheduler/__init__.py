"""Share one model among many windows: the batcher, and the order in which it serves them."""
