"""From layers to steps: the choice of kernels, fusion, and the packing of weights."""
