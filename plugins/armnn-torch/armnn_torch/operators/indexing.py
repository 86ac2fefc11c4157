"""Operators that pick values by indices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import (
    Shape,
    Value,
    broadcast_shapes,
    concatenate,
    stack,
    with_size,
)
from armnn_core.compiler.parsing.operators.experts import pick

from ..call import Call, Rule
from .movement import owners
from .selection import nonzero_columns


def not_negative(call: Call, indices: Value, size: int) -> Value:
    """Layers count a negative index from the end. Where PyTorch does not, it must fail the run."""
    return (indices < 0).select(call.numbers(size, indices.dtype), indices)


def _taken(call: Call, x: Value, indices: Value, axis: int) -> Value:
    """If these are the matrices of a mixture's experts, a product reads them where they are."""
    return (axis == 0 and pick(call, x, indices)) or x.take(indices, axis)


def index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    axis = call.axis(dim, x.rank)
    return _taken(call, x, not_negative(call, index.flatten(), x.shape[axis]), axis)


def embedding(
    call: Call,
    weight: Value,
    indices: Value,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    del padding_idx, scale_grad_by_freq, sparse  # They concern gradients.
    return weight.take(not_negative(call, indices, weight.shape[0]), 0)


def embedding_bag(
    call: Call,
    weight: Value,
    indices: Value,
    offsets: Value,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = -1,
) -> list[Value | None]:
    """The modes 0, 1 and 2 are sum, mean and maximum. An empty bag gives zeros."""
    rows = embedding(call, weight, indices, -1, scale_grad_by_freq, sparse)
    rows = rows * per_sample_weights.unsqueeze(1) if per_sample_weights else rows
    count, total = offsets.size - include_last_offset, call.numbers([indices.size])
    edges = concatenate([offsets.cast(np.int64), total], 0)
    # One more bag takes what lies after the last offset, and the padding.
    bags = owners(call, edges.part(0, 1, None) - edges.part(0, 0, -1), indices.size)
    if padding_idx is not None and (padding_idx >= 0 or "padding_idx" in call.node.operator):
        bags = indices.equals(padding_idx % weight.shape[0]).select(call.numbers(count), bags)

    def combined(values: Value, reduction: str, first: float) -> Value:
        start = call.full((count + 1, values.shape[1]), first, values.dtype)
        y = start.apply(layers.ScatterNd(reduction=reduction), bags.unsqueeze(1), values)
        return y.window(0, 0, count)

    sizes = combined(call.full((indices.size, 1), 1, rows.dtype), "sum", 0)
    if mode == 2:
        return [(sizes > 0).select(combined(rows, "max", -math.inf), 0), None, None, None]
    sums = combined(rows, "sum", 0)
    return [sums / sizes.maximum(1) if mode == 1 else sums, None, None, None]


def gather(call: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    del sparse_grad
    if index.size == 0:  # It may then have any type.
        return call.full(index.shape, 0, x.dtype)
    x, places = (y if y.rank else y.reshape(1) for y in (x, index))
    axis = call.axis(dim, x.rank)
    y = x.apply(layers.GatherElements(axis=axis), not_negative(call, places, x.shape[axis]))
    return y.reshape(*index.shape)


def take_along(call: Call, x: Value, indices: Value, dim: int | None = None) -> Value:
    if dim is None:
        return x.flatten().take(indices.flatten(), 0)
    axis = call.axis(dim, x.rank)
    shape = broadcast_shapes(*(with_size(y.shape, axis, 1) for y in (x, indices)))
    x, indices = (y.broadcast_to(with_size(shape, axis, y.shape[axis])) for y in (x, indices))
    return x.apply(layers.GatherElements(axis=axis), indices)


class Indexing(NamedTuple):
    """`x[indices]` by NumPy's rules, where None stands for `:`."""

    axes: list[int]
    indices: list[Value]
    """For each of `axes`. They broadcast to `shape`."""
    shape: Shape
    order: list[int]
    """The axes of x, with the indexed ones first."""
    place: int
    """Where `shape` starts among the result's axes: first, unless the indexed are neighbours."""

    @classmethod
    def of(cls, call: Call, x: Value, given: Sequence[Value | None]) -> "Indexing":
        listed: list[Value | None] = []
        for index in given:
            if index is None or index.dtype not in (bool, np.uint8):
                listed.append(index)
                continue
            if not index.rank:
                raise call.unsupported("masks without axes")
            covered = x.shape[len(listed) : len(listed) + index.rank]
            call.require_shape(
                index.shape, covered, f"the mask {index.shape} does not fit {x.shape}"
            )
            listed += nonzero_columns(call, index)
        axes = [axis for axis, index in enumerate(listed) if index]
        call.require(axes and len(listed) <= x.rank, f"its indices do not fit {x.shape}")
        indices = [index.cast(np.int64) for index in listed if index]
        shape = broadcast_shapes(*(index.shape for index in indices))
        order = axes + [axis for axis in range(x.rank) if axis not in axes]
        return cls(axes, indices, shape, order, axes[0] if axes[-1] - axes[0] < len(axes) else 0)

    def coordinates(self) -> Value:
        return stack([index.broadcast_to(self.shape) for index in self.indices], -1)

    def result_order(self) -> list[int]:
        """From `shape` followed by the other axes, to the axes of the result."""
        count, others = len(self.shape), len(self.order) - len(self.axes)
        rest = list(range(count, count + others))
        return [*rest[: self.place], *range(count), *rest[self.place :]]


def index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    found = Indexing.of(call, x, indices)
    if len(found.axes) == 1:
        return _taken(call, x, found.indices[0], found.axes[0])
    picked = x.permute(*found.order).apply(layers.GatherNd(), found.coordinates())
    return picked.permute(*found.result_order())


def one_hot(call: Call, x: Value, num_classes: int = -1) -> Value:
    if num_classes == -1:
        num_classes = call.size(x.reduce("max", range(x.rank)), "greatest class") + 1
    classes = call.positions(num_classes)
    checked = classes.take(not_negative(call, x, num_classes), 0)
    return checked.unsqueeze(-1).equals(classes)


RULES: dict[str, Rule] = {
    "_embedding_bag _embedding_bag_forward_only embedding_bag": embedding_bag,
    "_unsafe_index index": index,
    "embedding": embedding,
    "gather": gather,
    "index_select": index_select,
    "masked_select": lambda call, x, mask: index(
        call,
        x.broadcast_to(shape := broadcast_shapes(x.shape, mask.shape)).flatten(),
        [mask.broadcast_to(shape).flatten()],
    ),
    "one_hot": one_hot,
    "take": lambda x, index: x.flatten().take(index, 0),
    "take_along_dim": take_along,
}
