"""From layers to a plan: it chooses kernels, builds their programs, and packs the weights."""
