"""The layers that take indices as data."""

import math

import numpy as np

from armnn_core.backend import Layer, Rule, Term, sizes, walks
from armnn_neon.kernels.arguments import Listed, Tiered
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.indexing import gather, locate, scatter
from armnn_neon.kernels.stored import Indices
from armnn_neon.lowering.axes import divide_axes, register_bytes
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import FLOAT, given, stream
from armnn_neon.lowering.reduction import PRIMITIVES
from armnn_neon.lowering.scripts import interpreted
from armnn_neon.lowering.vectors import tiered_vectors


def _add_offsets(context: Context, layer: Layer, walk: walks.Indexed) -> Buffer:
    x, indices = layer.inputs[:2]
    count = indices.info.size // len(walk.addressed)
    offsets, check = Buffer.empty(np.int64, count), context.plan.check(str(layer))
    axes = Listed(
        n for axis in walk.addressed for n in (x.shape[axis], walks.row_major(x.shape)[axis])
    )
    ends = {"indices": Indices.of(context.buffer(indices)), "offsets": offsets}
    context.plan.add(locate, 1, 0, **ends, count=count, axes=axes, check=check)
    return offsets


def _lower_gather(context: Context, layer: Layer) -> None:
    walk, output = walks.indexed(layer), layer.output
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
    walk = walks.indexed(layer)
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
