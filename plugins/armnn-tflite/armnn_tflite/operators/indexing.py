"""Operators whose indices may arrive as data."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.compiler.parsing import (
    Array,
    Shape,
    bounds,
    equal,
    maximum,
    minimum,
    resolve_axis,
    select,
    settled,
    with_size,
)

from ..blocks import blocks_of
from ..node import Node, Rule, require, require_shape
from .generation import zeros


def _indices(node: Node, position: int) -> Tensor:
    indices = node.input(position)
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.info}")
    return indices if indices.dtype == np.int64 else node.cast(indices, np.int32)


def _along(axis: int, rank: int, size: int) -> Shape:
    """The shape of a vector that broadcasts along `axis`."""
    return tuple(size if other == axis else 1 for other in range(rank))


def gather(node: Node) -> Tensor:
    indices, batch_dims = _indices(node, 1), node.options.batch_dims
    batch_dims += indices.info.rank if batch_dims < 0 else 0
    descriptor = layers.Gather(axis=node.options.axis, batch_dims=batch_dims)
    rows = _real_rows(node, 0, indices) if descriptor == layers.Gather() else None
    return rows or node.add(descriptor, node.input(), indices)


def _real_rows(node: Node, position: int, indices: Tensor) -> Tensor | None:
    """Of a quantized table, which stays packed."""
    if node.result.dtype != np.float32 or not (blocks := blocks_of(node, position)):
        return None
    return node.add(layers.BlockGather(blocks.bits, blocks.depth), *blocks.operands, indices)


def embedding_lookup(node: Node) -> Tensor:
    """A table with one scale stays quantized: only the rows that are looked up become floats."""
    if real := _real_rows(node, 1, _indices(node, 0)):
        return real
    table, wants_floats = node.input(1), node.result.dtype.kind == "f"
    if wants_floats and table.quantization and table.quantization.axis is not None:
        table = node.real_weights(table)
    rows = node.add(layers.Gather(), table, _indices(node, 0))
    return node.cast(node.real_weights(rows), node.result.dtype) if wants_floats else rows


def hashtable_lookup(node: Node) -> Sequence[Tensor]:
    """The row of each key, or zeros, and whether the key was found."""
    wanted, keys, table = node.ranked(0, 1), node.ranked(1, 1), node.relabel(node.input(2), None)
    equal = node.add(layers.Equal(), node.reshape(wanted, (*wanted.shape, 1)), keys)
    matches = node.cast(equal, np.uint8)
    rows = node.add(layers.Gather(), table, node.add(layers.ArgMinMax("max"), matches))
    hits = node.add(layers.Reduce("max", (1,)), matches)
    found = node.reshape(node.cast(hits, bool), _along(0, rows.info.rank, hits.info.size))
    return node.add(layers.Select(), found, rows, zeros(node, rows, ())), hits


def slice_of(node: Node) -> Tensor:
    x, rank = node.input(), node.input().info.rank
    sizes = node.sizes(2, "size", rank, least=-1)
    if node.network.known_sizes(node.input(1)) is None and all(bounds(n)[0] >= 0 for n in sizes):
        return _moving_slice(node, x, _indices(node, 1), sizes)
    begins = node.sizes(1, "begin", rank)
    shape = [
        select(settled(equal(size, -1)), whole - begin, size)
        for whole, begin, size in zip(x.shape, begins, sizes)
    ]
    return node.add(layers.StridedSlice(begins, tuple(shape), (1,) * rank), x)


def _moving_slice(node: Node, x: Tensor, begins: Tensor, sizes: Shape) -> Tensor:
    """A window of known size, whose place is computed as the network runs."""
    require_shape(begins.shape, [x.info.rank], f"begin {begins.shape} does not fit {x.shape}")
    for axis, size in enumerate(sizes):
        require(size <= x.shape[axis], f"size {sizes} does not fit {x.shape}")
        if size != x.shape[axis]:
            begin = node.slice(begins, slice(axis, axis + 1))
            indices = node.add(layers.Addition(), begin, node.arange(size, begins.dtype))
            x = node.add(layers.Gather(axis=axis), x, indices)
    return x


def dynamic_update_slice(node: Node) -> Tensor:
    """The start is clamped so that the update fits."""
    x, update, starts = node.input(0), node.input(1), _indices(node, 2)
    problem = f"an update {update.shape} at {starts.info} does not fit {x.shape}"
    require_shape((*starts.shape, update.info.rank), [x.info.rank] * 2, problem)
    room = [size - count for size, count in zip(x.shape, update.shape)]
    for spare in room:
        require(spare >= 0, problem)
    update = node.relabel(update, x.quantization)
    if not (partial_axes := [axis for axis, spare in enumerate(room) if spare != 0]):
        return update
    if len(partial_axes) == 1 and node.network.known_sizes(starts) is not None:
        (axis,) = partial_axes
        start = node.sizes_in(starts, "start")[axis]
        return _spliced(node, x, update, axis, minimum(maximum(start, 0), room[axis]))
    # Axes after the last one that the update covers only in part move as whole slices.
    depth = partial_axes[-1] + 1
    starts = node.add(layers.Activation("relu"), node.slice(starts, slice(depth)))
    starts = node.add(layers.Minimum(), starts, node.network.sizes(room[:depth], starts.dtype))
    grid = update.shape[:depth]
    offsets = node.table(_coordinates, *grid, shape=(*grid, depth), dtype=starts.dtype)
    return node.add(layers.ScatterNd(), x, node.add(layers.Addition(), offsets, starts), update)


def _spliced(node: Node, x: Tensor, update: Tensor, axis: int, start: int) -> Tensor:
    def part(first: int, stop: int) -> Tensor:
        origin, shape = (0,) * x.info.rank, with_size(x.shape, axis, stop - first)
        strides = (1,) * x.info.rank
        return node.add(layers.StridedSlice(with_size(origin, axis, first), shape, strides), x)

    after = part(start + update.shape[axis], x.shape[axis])
    return node.concatenate([part(0, start), update, after], axis)


def _coordinates(*shape: int) -> Array:
    return np.moveaxis(np.indices(shape, np.int32), 0, -1)


def reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.input(), _indices(node, 1)
    rank = x.info.rank
    time, batch = (resolve_axis(a, rank) for a in (node.options.seq_dim, node.options.batch_dim))
    require(time != batch, "the sequence and the batch are the same axis")
    require_shape(lengths.shape, [x.shape[batch]], f"lengths {lengths.shape} do not fit {x.shape}")
    lengths = node.reshape(lengths, _along(batch, rank, x.shape[batch]))
    steps = node.reshape(
        node.arange(x.shape[time], lengths.dtype), _along(time, rank, x.shape[time])
    )
    mirrored = node.add(layers.Subtraction(), lengths, node.add(layers.Addition(), steps, 1))
    sources = node.add(layers.Select(), node.add(layers.Less(), steps, lengths), mirrored, steps)
    return node.add(layers.GatherElements(axis=time), x, node.broadcast(sources, x.shape))


def scatter_nd(node: Node) -> Tensor:
    """Updates with one index add up."""
    updates = node.relabel(node.input(1), None)
    descriptor = layers.ScatterNd(reduction="max" if updates.dtype == bool else "sum")
    blank = zeros(node, updates, node.sizes(2, "shape"))
    return node.add(descriptor, blank, _indices(node, 0), updates)


def sparse_to_dense(node: Node) -> Tensor:
    indices, shape = _indices(node, 0), node.sizes(1, "shape")
    count = math.prod(indices.shape[:1])
    values = node.broadcast(node.input(2), (count,))
    blank = node.broadcast(node.reshape(node.input(3), ()), shape)
    return node.add(layers.ScatterNd(), blank, node.reshape(indices, (count, len(shape))), values)


def _segments(node: Node, reduction: str, count: int) -> Tensor:
    """Negative ids are left out: they go to a spare first row."""
    x, ids = node.input(), _indices(node, 1)
    require(x.dtype.kind in "fi" and not x.quantization, f"it takes plain numbers, not {x.info}")
    require(count >= 0, f"the number of segments is {count}")
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    identity = {"sum": 0, "product": 1, "max": limits.min, "min": limits.max}[reduction]
    blank = node.broadcast(
        node.constant(np.array(identity, x.dtype)), (count + 1, *x.shape[ids.info.rank :])
    )
    rows = node.add(layers.Addition(), node.add(layers.Maximum(), ids, -1), 1)
    rows = node.reshape(rows, (*ids.shape, 1))
    return node.slice(
        node.add(layers.ScatterNd(reduction=reduction), blank, rows, x), slice(1, None)
    )


def segment_sum(node: Node) -> Tensor:
    ids = _indices(node, 1)
    last = node.add(layers.Reduce("max", tuple(range(ids.info.rank))), ids)
    count = node.add(layers.Addition(), node.add(layers.Maximum(), last, -1), 1)
    return _segments(node, "sum", *node.sizes_in(count, "number of segments"))


def unsorted_segments(reduction: str, node: Node) -> Tensor:
    return _segments(node, reduction, *node.sizes(2, "number of segments", 1))


def where(node: Node) -> Tensor:
    """The coordinates of the elements whose stored value is not 0."""
    x = node.relabel(node.input(), None)
    return node.network.add_counted(layers.NonZero(), x, name=node.name)[0]


def unique(node: Node) -> Sequence[Tensor]:
    require(len(node.results) == 2, "it must have two outputs")
    x = node.relabel(node.ranked(0, 1), None)
    firsts, inverse, _ = node.network.add_counted(layers.Unique(), x, name=node.name)
    return node.add(layers.Gather(), x, firsts), node.cast(inverse, node.results[1].dtype)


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
    "WHERE": where,
}
