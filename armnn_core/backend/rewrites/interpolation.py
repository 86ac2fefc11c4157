"""Interpolation, as a gather, a product and a sum."""

from ... import layers
from ...graph.builder import Builder
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor


def weighted_gather(builder: Builder, layer: Layer) -> Tensor:
    (x, indices, weights), axis = layer.inputs, layer.descriptor.axis
    taps = builder.add(layers.Gather(axis=axis), x, indices)
    shape = (*weights.shape, *[1] * (x.info.rank - axis - 1))
    terms = builder.add(layers.Multiplication(), taps, builder.add(layers.Reshape(shape), weights))
    return builder.add(layers.Reduce("sum", (axis + 1,), keep_dims=False), terms)
