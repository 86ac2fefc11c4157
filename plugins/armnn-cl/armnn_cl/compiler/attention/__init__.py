"""Attention, and the layers that prepare its heads."""
