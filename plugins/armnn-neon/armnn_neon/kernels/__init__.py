"""Tile loops over SIMD operations. They know nothing of graphs or instruction sets."""
