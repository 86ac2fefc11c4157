"""Moves zero padding of rows and columns into the convolution or average that follows."""

from dataclasses import replace

import numpy as np

from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Tensor
from ..layers.window import NO_PADDING, Padding
from .rewriter import Rewriter, apply_rules


def fold_padding(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _absorb_pad)


def _absorb_pad(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    descriptor = layer.descriptor
    averages = layer.type == "Pooling2d" and descriptor.function == "average"
    if not averages and layer.type not in ("Convolution2d", "DepthwiseConvolution"):
        return None
    pad = rewriter.producer(layer.inputs[0], "Pad")
    if pad is None or not _adds_spatial_zeros(pad):
        return None
    fields = ("padding", "counted_padding") if averages else ("padding",)
    added = pad.descriptor.padding[1:3]
    widened = replace(
        descriptor, **{field: _sum(getattr(descriptor, field), added) for field in fields}
    )
    return rewriter.add_like(layer, widened, pad.inputs[0], *layer.inputs[1:])


def _adds_spatial_zeros(pad: Layer) -> bool:
    x, *values = pad.inputs
    return (
        pad.descriptor.mode == "constant"
        and pad.descriptor.padding[::3] == NO_PADDING
        and x.info.size > 0
        and all(v.data is not None and not v.info.dequantize(v.data).any() for v in values)
    )


def _sum(first: Padding, second: Padding) -> Padding:
    return tuple(map(tuple, np.add(first, second).tolist()))
