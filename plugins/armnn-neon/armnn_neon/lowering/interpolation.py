"""WeightedGather. Vectors run along the axes that follow its own."""

import math

import numpy as np

from armnn_core.backend import Layer, Rule, sizes, walks
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.indexing import locate, weighted_gather
from armnn_neon.kernels.stored import Indices
from armnn_neon.lowering.axes import divide
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.movement import add_copy
from armnn_neon.simd import instruction_set

_LEAST_RUN = 8


def _lower(context: Context, layer: Layer) -> None:
    (x, indices, _), axis, plan = layer.inputs, layer.descriptor.axis, context.plan
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    source, target = context.buffer(x), context.buffer(layer.output)
    if sizes.typical(inner) >= _LEAST_RUN or outer == 1:
        _add_sums(context, layer, source, target, outer, inner)
        return

    def swap_axes(before: Buffer, after: Buffer, *shape: int) -> None:
        swapped = (inner, shape[0] * inner, 1)
        add_copy(plan, before, after, shape, walks.row_major(shape), swapped)

    # So few values fill no vector, so the axes in front join them.
    turned, sums = (Buffer.empty(x.dtype, y.info.size) for y in (x, layer.output))
    with plan.only_where(x.info.size > 0):
        swap_axes(source, turned, outer, x.shape[axis], inner)
    _add_sums(context, layer, turned, sums, 1, outer * inner)
    swap_axes(sums, target, indices.shape[0], outer, inner)


def _add_sums(
    context: Context, layer: Layer, source: Buffer, target: Buffer, outer: int, inner: int
) -> None:
    """The source is [outer, the layer's axis, inner]."""
    (x, indices, weights), plan = layer.inputs, context.plan
    size, (outputs, taps) = x.shape[layer.descriptor.axis], indices.shape
    offsets = Buffer.empty(np.int64, count := indices.info.size)
    ends = {"indices": Indices.of(context.buffer(indices)), "offsets": offsets}
    plan.add(
        locate, 1, 0, **ends, count=count, axes=Listed([size, inner]), check=plan.check(str(layer))
    )
    lanes = instruction_set().lanes
    rows = [
        walks.Axis(outer, (0, size * inner, outputs * inner)),
        walks.Axis(outputs, (taps, 0, inner)),
    ]
    cycles = layer.output.info.size * (taps + 1) // lanes
    tasks = divide(plan, rows, inner, cycles, 4 * lanes)
    plan.add(
        weighted_gather,
        sizes.select((size > 0) | (taps <= 0), tasks.total, 0),  # Else `locate` has failed.
        cycles,
        grid=tasks.grid,
        offsets=offsets,
        weights=context.buffer(weights),
        taps=taps,
        source=source,
        target=target,
        vectors=ladder(4 * lanes),
    )


def _refusal(layer: Layer) -> str | None:
    return None if layer.output.dtype == np.float32 else "it interpolates in float32"


RULE = Rule(_lower, _refusal)
