"""What runs a compiled subgraph. It imports no compiler: neither ours, nor Numba or LLVM."""
