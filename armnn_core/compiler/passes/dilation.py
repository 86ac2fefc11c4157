"""Restores dilated convolutions, which TensorFlow spells as a move to the batch and back."""

from dataclasses import replace

from ...graph.sizes import bounds
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from ...layers.window import NO_PADDING
from .rewriter import Rewriter, apply_rules, only_for


def restore_dilation(graph: Subgraph) -> Subgraph:
    return apply_rules(graph, _dilate)


@only_for("BatchToSpaceNd")
def _dilate(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    convolution = rewriter.sole_producer(layer.inputs[0], "Convolution2d", "DepthwiseConvolution")
    spread = convolution and rewriter.producer(convolution.inputs[0], "SpaceToBatchNd")
    if not convolution or not spread:
        return None
    window, blocks = convolution.descriptor, layer.descriptor.block_shape
    plain = (window.strides, window.dilations, window.padding) == ((1, 1), (1, 1), NO_PADDING)
    if not plain or len(blocks) != 2 or blocks != spread.descriptor.block_shape:
        return None
    pairs = zip(spread.descriptor.padding, layer.descriptor.crops)
    padding = tuple((before - head, after - tail) for (before, after), (head, tail) in pairs)
    if any(bounds(size)[0] < 0 for pair in padding for size in pair):
        return None
    dilated = replace(window, dilations=blocks, padding=padding)
    operands = spread.inputs[0], *convolution.inputs[1:]
    return rewriter.add_like(layer, dilated, *operands, name=convolution.name)
