"""Each of Arm NN's layers in terms of the core's.

A rule takes the layer's own parameters, then a `Site`, then its input tensors.
"""
