"""Operators whose indices may arrive as data."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor, layers
from armnn_core.parsing import Shape, resolve_axis

from ..node import Node, Rule, require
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
    return node.add(descriptor, node.input(), indices)


def embedding_lookup(node: Node) -> Tensor:
    """A table with one scale stays quantized: only the rows that are looked up become floats."""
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
    sizes = node.integers(2, "size", rank)
    if node.input(1).data is None and -1 not in sizes:
        return _moving_slice(node, x, _indices(node, 1), sizes)
    begins = node.integers(1, "begin", rank)
    shape = [n - begin if size == -1 else size for n, begin, size in zip(x.shape, begins, sizes)]
    return node.add(layers.StridedSlice(begins, tuple(shape), (1,) * rank), x)


def _moving_slice(node: Node, x: Tensor, begins: Tensor, sizes: Shape) -> Tensor:
    """A window of fixed size, whose place is computed as the network runs."""
    require(begins.shape == (x.info.rank,), f"begin {begins.shape} does not fit {x.shape}")
    for axis, size in enumerate(sizes):
        require(0 <= size <= x.shape[axis], f"size {sizes} does not fit {x.shape}")
        if size < x.shape[axis]:
            begin = node.slice(begins, slice(axis, axis + 1))
            indices = node.add(layers.Addition(), begin, node.arange(size, begins.dtype))
            x = node.add(layers.Gather(axis=axis), x, indices)
    return x


def dynamic_update_slice(node: Node) -> Tensor:
    """The start is clamped so that the update fits."""
    x, update, starts = node.input(0), node.input(1), _indices(node, 2)
    room = [size - count for size, count in zip(x.shape, update.shape)]
    require(
        starts.shape == (x.info.rank,) == (update.info.rank,) and min(room, default=0) >= 0,
        f"an update {update.shape} at {starts.info} does not fit {x.shape}",
    )
    update = node.relabel(update, x.quantization)
    if not any(room):
        return update
    # Axes after the last one that the update covers only in part move as whole slices.
    depth = max(axis for axis, spare in enumerate(room) if spare) + 1
    starts = node.add(layers.Activation("relu"), node.slice(starts, slice(depth)))
    starts = node.add(layers.Minimum(), starts, room[:depth])
    node.check_size((*update.shape[:depth], depth), starts.dtype)
    offsets = np.moveaxis(np.indices(update.shape[:depth], starts.dtype), 0, -1)
    return node.add(layers.ScatterNd(), x, node.add(layers.Addition(), offsets, starts), update)


def reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.input(), _indices(node, 1)
    rank = x.info.rank
    time, batch = (resolve_axis(a, rank) for a in (node.options.seq_dim, node.options.batch_dim))
    require(time != batch, "the sequence and the batch are the same axis")
    require(lengths.shape == (x.shape[batch],), f"lengths {lengths.shape} do not fit {x.shape}")
    lengths = node.reshape(lengths, _along(batch, rank, x.shape[batch]))
    steps = node.arange(x.shape[time], lengths.dtype).reshape(_along(time, rank, x.shape[time]))
    mirrored = node.add(layers.Subtraction(), lengths, steps + 1)
    sources = node.add(layers.Select(), node.add(layers.Less(), steps, lengths), mirrored, steps)
    return node.add(layers.GatherElements(axis=time), x, node.broadcast(sources, x.shape))


def scatter_nd(node: Node) -> Tensor:
    """Updates with one index add up."""
    updates = node.relabel(node.input(1), None)
    descriptor = layers.ScatterNd(reduction="max" if updates.dtype == bool else "sum")
    blank = zeros(node, updates, node.integers(2, "shape"))
    return node.add(descriptor, blank, _indices(node, 0), updates)


def sparse_to_dense(node: Node) -> Tensor:
    indices, shape = _indices(node, 0), node.integers(1, "shape")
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
    ids = node.scope.network.value_of(_indices(node, 1), "its number of segments")
    return _segments(node, "sum", int(ids.max(initial=-1)) + 1)


def unsorted_segments(reduction: str, node: Node) -> Tensor:
    return _segments(node, reduction, node.integer(2, "number of segments"))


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
    "UNSORTED_SEGMENT_MAX": partial(unsorted_segments, "max"),
    "UNSORTED_SEGMENT_MIN": partial(unsorted_segments, "min"),
    "UNSORTED_SEGMENT_PROD": partial(unsorted_segments, "product"),
    "UNSORTED_SEGMENT_SUM": partial(unsorted_segments, "sum"),
}
