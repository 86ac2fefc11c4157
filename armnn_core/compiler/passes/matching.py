"""Questions that patterns ask about how a tensor was computed."""

import math

from ... import layers
from ...graph.subgraph import Layer
from ...graph.tensor import Shape, Tensor
from .rewriter import Rewriter

MOVING = frozenset(
    [
        *("BroadcastTo", "Gather", "GatherElements", "GatherNd", "Merger", "Pad", "Permute"),
        *("Reshape", "Splitter", "StridedSlice"),
    ]
)
"""The layers that only move values."""


def is_float(layer: Layer) -> bool:
    return layer.output.dtype.kind == "f"


def number_in(x: Tensor) -> float | None:
    return (
        float(x.data.item()) if x.is_constant and x.info.size == 1 and x.data is not None else None
    )


def near(value: float | None, target: float, like: Tensor) -> bool:
    """To within a few roundings of the arithmetic on tensors `like` that one."""
    tolerance = 1e-15 if like.dtype == "float64" else 1e-6
    return value is not None and math.isclose(value, target, rel_tol=tolerance)


def with_number(layer: Layer | None) -> tuple[Tensor, float] | None:
    """For a binary layer with one scalar constant: the other operand, and that number."""
    for x, other in (layer.inputs, layer.inputs[::-1]) if layer else ():
        if layer and (number := number_in(other)) is not None and x.shape == layer.output.shape:
            return x, number
    return None


def as_scaled(layer: Layer | None) -> tuple[Tensor, float] | None:
    """For a layer that is `x * factor`: those two."""
    if layer is None or layer.type not in ("Multiplication", "Division"):
        return None
    parts = with_number(layer)
    if parts is None or layer.type == "Multiplication":
        return parts
    return (parts[0], 1 / parts[1]) if parts[0] is layer.inputs[0] and parts[1] else None


def unscaled(rewriter: Rewriter, x: Tensor | None, factor: float) -> Tensor | None:
    """The `y` of `x = y * factor`."""
    parts = as_scaled(rewriter.producer(x)) if x else None
    return parts[0] if parts and near(parts[1], factor, parts[0]) else None


def unshifted(rewriter: Rewriter, x: Tensor | None, offset: float) -> Tensor | None:
    """The `y` of `x = y + offset`."""
    parts = with_number(rewriter.producer(x, "Addition")) if x else None
    return parts[0] if parts and near(parts[1], offset, parts[0]) else None


def argument(
    rewriter: Rewriter, x: Tensor | None, *descriptors: layers.Descriptor
) -> Tensor | None:
    """The `y` of `x = function(y)`, for a function among `descriptors`."""
    layer = rewriter.producer(x) if x else None
    return layer.inputs[0] if layer and layer.descriptor in descriptors else None


def reshaped(rewriter: Rewriter, x: Tensor, shape: Shape) -> Tensor:
    """`x` in that shape, or what it was before a reshape."""
    if earlier := rewriter.producer(x, "Reshape"):
        x = x if x.shape == shape else earlier.inputs[0]
    return x if x.shape == shape else rewriter.add(layers.Reshape(shape), x)


def permuted(rewriter: Rewriter, x: Tensor, order: Shape) -> Tensor:
    """`x` with its axes in that order, in one step with an earlier permute."""
    if earlier := rewriter.producer(x, "Permute"):
        x, order = earlier.inputs[0], tuple(earlier.descriptor.order[axis] for axis in order)
    return x if list(order) == sorted(order) else rewriter.add(layers.Permute(order), x)


def add_rowwise(
    rewriter: Rewriter, descriptor: layers.Descriptor, x: Tensor, *others: Tensor
) -> Tensor:
    """Add a layer that works along the last axis, in front of a permute of the other axes.

    That permute can then meet the next one. `others` are vectors, or have the rank of `x`.
    """
    permute, last = rewriter.producer(x, "Permute"), x.info.rank - 1
    if permute is None or (order := permute.descriptor.order)[last] != last:
        return rewriter.add(descriptor, x, *others)
    back = tuple(map(order.index, range(last + 1)))
    moved = [permuted(rewriter, y, back) if y.info.rank > 1 else y for y in others]
    return permuted(rewriter, rewriter.add(descriptor, permute.inputs[0], *moved), order)
