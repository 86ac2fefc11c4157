"""Drops layers that change nothing or produce nothing, and joins reshapes."""

import numpy as np

from ... import layers
from ...graph.sizes import is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, constant, view_of
from .rewriter import Rewriter, apply_rules, only_for

# These layers change nothing if their output has the type of their first input.
_IDENTITIES = frozenset(
    [
        *("Activation", "Bitcast", "BroadcastTo", "Cast", "Merger", "Pad", "Permute"),
        *("Quantize", "Reshape", "Splitter", "StridedSlice"),
    ]
)


def remove_no_ops(graph: Subgraph) -> Subgraph:
    return apply_rules(
        graph, _empty_result, _identity, _times_one, _empty_parts, _reshape_of_reshape
    )


def _empty_result(rewriter: Rewriter, layer: Layer) -> tuple[Tensor, ...] | None:
    for x in layer.outputs:
        if 0 not in x.shape or is_open(*x.shape):
            return None
    if layer.type in ("Debug", "StandIn"):
        return None
    return tuple(constant(np.empty(x.shape, x.dtype), x.quantization) for x in layer.outputs)


@only_for("MemCopy", *_IDENTITIES)
def _identity(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """Only where the layer is not all that stands between an input and an output."""
    if not layer.inputs or len(layer.outputs) != 1 or layer.inputs[0].info != layer.output.info:
        return None
    match layer.descriptor:
        case layers.MemCopy():
            return layer.inputs[0]
        case layers.Permute(order=order) if list(order) != sorted(order):
            return None
        case layers.StridedSlice(strides=strides) if min(strides, default=1) < 0:
            return None
        case layers.Activation(function=function) if function != "identity":
            return None
    is_edge = rewriter.graph.is_output(layer.output) and not rewriter.producer(layer.inputs[0])
    return layer.inputs[0] if not is_edge else None


@only_for("Multiplication")
def _times_one(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if layer.output.quantization:
        return None
    for x, factor in layer.inputs, layer.inputs[::-1]:
        is_small = factor.is_constant and not view_of(factor)
        if is_small and x.info == layer.output.info and np.all(factor.data == 1):
            return x
    return None


@only_for("Merger")
def _empty_parts(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if all(0 not in x.shape for x in layer.inputs):
        return None
    parts = [x for x in layer.inputs if 0 not in x.shape]
    return rewriter.add(layer.descriptor, *parts) if parts else None


@only_for("Reshape")
def _reshape_of_reshape(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    if not (first := rewriter.producer(layer.inputs[0], "Reshape")):
        return None
    x = first.inputs[0]
    return x if x.shape == layer.output.shape else rewriter.add(layer.descriptor, x)
