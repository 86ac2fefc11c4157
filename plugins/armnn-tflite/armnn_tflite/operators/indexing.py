"""Operators whose indices may arrive as data."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import (
    Shape,
    Value,
    bounds,
    concatenate,
    equal,
    maximum,
    minimum,
    resolve_axis,
    select,
    settled,
    with_size,
)
from armnn_core.formulas.indices import coordinates

from ..blocks import blocks_of
from ..conversions import real, relabel, signed, stored
from ..node import Node, Rule, require, require_shape
from .generation import zeros


def _indices(node: Node, position: int) -> Value:
    indices = node.input(position)
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.info}")
    return indices if indices.dtype == np.int64 else stored(indices, np.int32)


def gather(node: Node) -> Value:
    indices, batch_dims = _indices(node, 1), node.options.batch_dims
    batch_dims += indices.rank if batch_dims < 0 else 0
    descriptor = layers.Gather(axis=node.options.axis, batch_dims=batch_dims)
    rows = _real_rows(node, 0, indices) if descriptor == layers.Gather() else None
    return rows or node.add(descriptor, node.input(), indices)


def _real_rows(node: Node, position: int, indices: Value) -> Value | None:
    """Of a quantized table, which stays packed."""
    if node.result.dtype != np.float32 or not (blocks := blocks_of(node, position)):
        return None
    return node.add(layers.BlockGather(blocks.bits, blocks.depth), *blocks.operands, indices)


def embedding_lookup(node: Node) -> Value:
    """A table with one scale stays quantized: only the rows that are looked up become floats."""
    if rows := _real_rows(node, 1, _indices(node, 0)):
        return rows
    table, wants_floats = node.input(1), node.result.dtype.kind == "f"
    if wants_floats and table.info.quantization and table.info.quantization.axis is not None:
        table = real(signed(table))
    rows = table.take(_indices(node, 0), 0)
    return real(signed(rows)).cast(node.result.dtype) if wants_floats else rows


def hashtable_lookup(node: Node) -> Sequence[Value]:
    """The row of each key, or zeros or "", and whether the key was found."""
    wanted, keys, table = node.ranked(0, 1), node.ranked(1, 1), stored(node.input(2))
    matches = wanted.unsqueeze(1).equals(keys).cast(np.uint8)
    rows = table.take(matches.apply(layers.ArgMinMax("max")), 0)
    hits = matches.reduce("max", [1], keep_dims=False)
    blank = node.constant(np.array("" if rows.dtype == object else 0, rows.dtype))
    return hits.cast(bool).along(0, rows.rank).select(rows, blank), hits


def slice_of(node: Node) -> Value:
    x, rank = node.input(), node.input().rank
    sizes = node.sizes(2, "size", rank, least=-1)
    if node.network.known_sizes(node.input(1).tensor) is None and all(
        bounds(n)[0] >= 0 for n in sizes
    ):
        return _moving_slice(node, x, _indices(node, 1), sizes)
    begins = node.sizes(1, "begin", rank)
    shape = [
        select(settled(equal(size, -1)), whole - begin, size)
        for whole, begin, size in zip(x.shape, begins, sizes)
    ]
    return x.apply(layers.StridedSlice(begins, tuple(shape), (1,) * rank))


def _moving_slice(node: Node, x: Value, begins: Value, sizes: Shape) -> Value:
    """A window of known size, whose place is computed as the network runs."""
    require_shape(begins.shape, [x.rank], f"begin {begins.shape} does not fit {x.shape}")
    for axis, size in enumerate(sizes):
        require(size <= x.shape[axis], f"size {sizes} does not fit {x.shape}")
        if size != x.shape[axis]:
            x = x.take(begins.window(0, axis, 1) + node.arange(size, begins.dtype), axis)
    return x


def dynamic_update_slice(node: Node) -> Value:
    """The start is clamped so that the update fits."""
    x, update, starts = node.input(0), node.input(1), _indices(node, 2)
    problem = f"an update {update.shape} at {starts.info} does not fit {x.shape}"
    require_shape((*starts.shape, update.rank), [x.rank] * 2, problem)
    room = [size - count for size, count in zip(x.shape, update.shape)]
    for spare in room:
        require(spare >= 0, problem)
    update = relabel(update, x.info.quantization)
    if not (partial_axes := [axis for axis, spare in enumerate(room) if spare != 0]):
        return update
    if len(partial_axes) == 1 and node.network.known_sizes(starts.tensor) is not None:
        (axis,) = partial_axes
        start = node.sizes_in(starts.tensor, "start")[axis]
        return _spliced(x, update, axis, minimum(maximum(start, 0), room[axis]))
    # Axes after the last one that the update covers only in part move as whole slices.
    depth = partial_axes[-1] + 1
    starts = starts.window(0, 0, depth).activate("relu")
    starts = starts.minimum(node.numbers(room[:depth], starts.dtype))
    grid = update.shape[:depth]
    offsets = node.table(coordinates, *grid, shape=(*grid, depth), dtype=starts.dtype)
    return x.apply(layers.ScatterNd(), offsets + starts, update)


def _spliced(x: Value, update: Value, axis: int, start: int) -> Value:
    stop = start + update.shape[axis]
    after = x.window(axis, stop, x.shape[axis] - stop)
    return concatenate([x.window(axis, 0, start), update, after], axis)


def reverse_sequence(node: Node) -> Value:
    x, lengths = node.input(), _indices(node, 1)
    rank = x.rank
    time, batch = (resolve_axis(a, rank) for a in (node.options.seq_dim, node.options.batch_dim))
    require(time != batch, "the sequence and the batch are the same axis")
    require_shape(lengths.shape, [x.shape[batch]], f"lengths {lengths.shape} do not fit {x.shape}")
    lengths = lengths.reshape(*with_size((1,) * rank, batch, x.shape[batch]))
    steps = node.arange(x.shape[time], lengths.dtype).along(time, rank)
    sources = (steps < lengths).select(lengths - (steps + 1), steps)
    return x.apply(layers.GatherElements(axis=time), sources.broadcast_to(x.shape))


def scatter_nd(node: Node) -> Value:
    """Updates with one index add up."""
    updates = stored(node.input(1))
    descriptor = layers.ScatterNd(reduction="max" if updates.dtype == bool else "sum")
    return zeros(updates, node.sizes(2, "shape")).apply(descriptor, _indices(node, 0), updates)


def sparse_to_dense(node: Node) -> Value:
    indices, shape = _indices(node, 0), node.sizes(1, "shape")
    count = math.prod(indices.shape[:1])
    values, blank = node.input(2).broadcast_to([count]), node.input(3).reshape().broadcast_to(shape)
    return blank.apply(layers.ScatterNd(), indices.reshape(count, len(shape)), values)


def _segments(node: Node, reduction: str, count: int) -> Value:
    """Negative ids are left out: they go to a spare first row."""
    x, ids = node.input(), _indices(node, 1)
    is_plain = x.dtype.kind in "fi" and not x.info.quantization
    require(is_plain, f"it takes plain numbers, not {x.info}")
    require(count >= 0, f"the number of segments is {count}")
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    identity = {"sum": 0, "product": 1, "max": limits.min, "min": limits.max}[reduction]
    blank = node.constant(np.array(identity, x.dtype)).broadcast_to(
        (count + 1, *x.shape[ids.rank :])
    )
    rows = (ids.maximum(-1) + 1).unsqueeze(-1)
    return blank.apply(layers.ScatterNd(reduction=reduction), rows, x).part(0, 1, None)


def segment_sum(node: Node) -> Value:
    ids = _indices(node, 1)
    count = ids.reduce("max", range(ids.rank), keep_dims=False).maximum(-1) + 1
    return _segments(node, "sum", *node.sizes_in(count.tensor, "number of segments"))


def unsorted_segments(reduction: str, node: Node) -> Value:
    return _segments(node, reduction, *node.sizes(2, "number of segments", 1))


def _counted(node: Node, descriptor: "layers.NonZero | layers.Unique", x: Value) -> list[Value]:
    return list(map(node.wrap, node.network.add_counted(descriptor, x.tensor, name=node.name)))


def unique(node: Node) -> Sequence[Value]:
    require(len(node.results) == 2, "it must have two outputs")
    x = stored(node.ranked(0, 1))
    firsts, inverse, _ = _counted(node, layers.Unique(), x)
    return x.take(firsts, 0), inverse.cast(node.results[1].dtype)


RULES: dict[str, Rule] = {
    "DYNAMIC_UPDATE_SLICE": dynamic_update_slice,
    "EMBEDDING_LOOKUP": embedding_lookup,
    "GATHER": gather,
    "GATHER_ND": lambda node: node.add(layers.GatherNd(), node.input(), _indices(node, 1)),
    "HASHTABLE_LOOKUP": hashtable_lookup,
    "REVERSE_SEQUENCE": reverse_sequence,
    "SCATTER_ND": scatter_nd,
    "SEGMENT_SUM": segment_sum,
    "SLICE": slice_of,
    "SPARSE_TO_DENSE": sparse_to_dense,
    "UNIQUE": unique,
    "UNSORTED_SEGMENT_MAX": partial(unsorted_segments, "max"),
    "UNSORTED_SEGMENT_MIN": partial(unsorted_segments, "min"),
    "UNSORTED_SEGMENT_PROD": partial(unsorted_segments, "product"),
    "UNSORTED_SEGMENT_SUM": partial(unsorted_segments, "sum"),
    "WHERE": lambda node: _counted(node, layers.NonZero(), stored(node.input())),
}
