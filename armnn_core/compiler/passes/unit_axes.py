"""Lets elementwise layers follow a 1-D convolution directly, so that they fuse with it.

Such a convolution works on images of one row, and a reshape then drops that axis. It can as well
be dropped after the elementwise layers.
"""

import numpy as np

from ... import layers
from ...backend.sharing import derived_constant
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from .rewriter import Rewriter, apply_rules


def keep_unit_axes(graph: Subgraph) -> Subgraph:
    if not any(_drops_row_axis(layer) for layer in graph.layers):
        return graph
    return apply_rules(graph, _before_reshape)


def _drops_row_axis(layer: Layer) -> bool:
    if layer.type != "Reshape" or len(shape := layer.output.shape) != 3:
        return False
    return layer.inputs[0].shape == (shape[0], 1, *shape[1:])


def _before_reshape(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if not isinstance(layer.descriptor, layers.Elementwise):
        return None
    if any(
        x.quantization and x.quantization.axis is not None for x in (*layer.inputs, layer.output)
    ):
        return None
    shape = layer.output.shape
    if not any(x.shape == shape and _can_fuse(rewriter, x) for x in layer.inputs):
        return None
    image = rewriter.add_like(
        layer, layer.descriptor, *(_as_image(rewriter, x) for x in layer.inputs)
    )
    return rewriter.add(layers.Reshape(shape), image)


def _can_fuse(rewriter: Rewriter, x: Tensor) -> bool:
    """Whether `x` is only needed once, and would come straight from a layer that takes others."""
    if not (reshape := rewriter.sole_producer(x, "Reshape")) or not _drops_row_axis(reshape):
        return False
    producer = rewriter.producer(reshape.inputs[0])
    kinds = layers.Elementwise, layers.Convolution2d, layers.DepthwiseConvolution
    return producer is not None and isinstance(producer.descriptor, kinds)


def _as_image(rewriter: Rewriter, x: Tensor) -> Tensor:
    if x.info.rank < 3:
        return x
    shape = (x.shape[0], 1, *x.shape[1:])
    if x.is_constant:
        info, key = x.info.with_shape(shape), "as one row"
        return derived_constant(
            lambda: np.asarray(x.data).reshape(shape), x, key=key, info=info, name=x.name
        )
    if (reshape := rewriter.producer(x, "Reshape")) and _drops_row_axis(reshape):
        return reshape.inputs[0]
    return rewriter.add(layers.Reshape(shape), x)
