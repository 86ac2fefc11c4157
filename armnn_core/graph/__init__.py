"""Tensors, sizes, layers in order, and what builds them."""
