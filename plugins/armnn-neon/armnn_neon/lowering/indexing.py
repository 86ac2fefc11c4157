"""The layers that take indices as data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Term, sizes
from armnn_neon.kernels.arguments import Listed, Tiered
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.indexing import gather, locate, scatter
from armnn_neon.kernels.stored import Indices
from armnn_neon.lowering.axes import Axis, divide_axes, register_bytes, row_major
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.programs import FLOAT, given, stream
from armnn_neon.lowering.reduction import PRIMITIVES
from armnn_neon.lowering.scripts import interpreted
from armnn_neon.lowering.vectors import tiered_vectors


class _Walk(NamedTuple):
    """How a layer visits the runs that its indices pick from its first input, the table."""

    addressed: Sequence[int]
    """The table's axes that a row of indices points into."""
    axes: Sequence[Axis]
    """With strides in the offsets, the table and the picked runs. The last one is the columns."""
    run: int


def _walk_slices(layer: Layer, batch_dims: int, addressed: range, picks: Sequence[int]) -> _Walk:
    """The same slices for each index of the axes between the batch and the addressed ones."""
    shape = layer.inputs[0].shape
    batches, run = math.prod(shape[:batch_dims]), math.prod(shape[addressed.stop :])
    outer = math.prod(shape[batch_dims : addressed.start])
    block = math.prod(shape[addressed.start :])
    count = math.prod(picks[batch_dims:])
    axes = (
        Axis(batches, (count, outer * block, outer * count * run)),
        Axis(outer, (0, block, count * run)),
        Axis(count, (1, 0, run)),
    )
    return _Walk(addressed, axes, run)


def _slices(layer: Layer) -> Tensor:
    return layer.inputs[2] if layer.type == "ScatterNd" else layer.output


def _walk(layer: Layer) -> _Walk:
    (x, indices, *_), descriptor = layer.inputs, layer.descriptor
    if layer.type == "Gather":
        addressed = range(descriptor.axis, descriptor.axis + 1)
        return _walk_slices(layer, descriptor.batch_dims, addressed, indices.shape)
    if layer.type in ("GatherNd", "ScatterNd"):
        batch_dims = descriptor.batch_dims if layer.type == "GatherNd" else 0
        addressed = range(
            batch_dims, x.info.rank - _slices(layer).info.rank + indices.info.rank - 1
        )
        return _walk_slices(layer, batch_dims, addressed, indices.shape[:-1])
    own, in_table = row_major(indices.shape), row_major(x.shape)
    in_table[descriptor.axis] = 0
    return _Walk([descriptor.axis], list(map(Axis, indices.shape, zip(own, in_table, own))), 1)


def _add_offsets(context: Context, layer: Layer, walk: _Walk) -> Buffer:
    x, indices = layer.inputs[:2]
    count = indices.info.size // len(walk.addressed)
    offsets, check = Buffer.empty(np.int64, count), context.plan.check(str(layer))
    axes = Listed(n for axis in walk.addressed for n in (x.shape[axis], row_major(x.shape)[axis]))
    ends = {"indices": Indices.of(context.buffer(indices)), "offsets": offsets}
    context.plan.add(locate, 1, 0, **ends, count=count, axes=axes, check=check)
    return offsets


def _lower_gather(context: Context, layer: Layer) -> None:
    walk, output = _walk(layer), layer.output
    offsets, itemsize = _add_offsets(context, layer, walk), output.dtype.itemsize
    cycles = 2 * math.prod(axis.size for axis in walk.axes) + output.info.nbytes // 16
    tasks = divide_axes(context.plan, walk.axes, cycles, 1)
    context.plan.add(
        gather,
        sizes.select(layer.inputs[0].info.size > 0, tasks.total, 0),  # Else `locate` has failed.
        cycles,
        grid=tasks.grid,
        offsets=offsets,
        table=context.buffer(layer.inputs[0]).view(f"u{itemsize}"),
        picked=context.buffer(output).view(f"u{itemsize}"),
        step=walk.axes[-1].strides[1],
        run=walk.run,
        vectors=tiered_vectors(walk.run, 2 * register_bytes() // itemsize),
    )


def _updated(layer: Layer) -> Term:
    """The new value of an element, from its old one and an update."""
    output, reduction = layer.output, layer.descriptor.reduction
    old, update = given(output.dtype), given(output.dtype, 1)
    if reduction == "none":
        return update
    if output.dtype == bool:
        return old | update if reduction in ("sum", "max") else old & update
    dtype = FLOAT if output.dtype == np.float16 else output.dtype
    return Term(PRIMITIVES[reduction], (old.cast(dtype), update.cast(dtype)), dtype).cast(
        output.dtype
    )


def _lower_scatter(context: Context, layer: Layer) -> None:
    x, _, updates = layer.inputs
    context.plan.copy(context.buffer(x), context.buffer(layer.output), x.info.nbytes)
    if updates.info.size == 0:
        return
    walk = _walk(layer)
    offsets = _add_offsets(context, layer, walk)
    in_order = divide_axes(context.plan, walk.axes, 0, 1)
    context.plan.add(
        scatter,
        in_order.total,
        0,
        grid=in_order.grid,
        offsets=offsets,
        table=interpreted(stream(context, layer.output, _updated(layer))),
        picked=Tiered(context.buffer(updates).view(np.uint8), context.buffer(updates)),
        step=walk.axes[-1].strides[1],
        run=walk.run,
    )


GATHER = Rule(_lower_gather)
SCATTER = Rule(_lower_scatter)
