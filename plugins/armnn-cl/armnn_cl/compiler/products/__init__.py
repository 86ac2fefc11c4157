"""Convolutions and matrix products: the layers that take most of a network's time."""
