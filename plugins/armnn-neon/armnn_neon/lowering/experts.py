"""ExpertFullyConnected."""

import numpy as np

from armnn_core.backend import Layer, Rule, sizes
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.experts import COLUMNS, Experts, Groups, group_rows, multiply_by_experts
from armnn_neon.lowering.context import Context

_WEIGHTS_IN_A_TASK = 2**17
"""Experts differ in their numbers of rows, so threads even out only if tasks are small."""
_SKEW = 16  # Rows that lie a power of two apart would share a few sets of the cache.
_CYCLES_PER_ROW = 16


def _lower(context: Context, layer: Layer) -> None:
    (x, choices, weights, *blocks), plan = layer.inputs, context.plan
    (rows, depth), (count, width) = x.shape, weights.shape[:2]
    groups = Groups(*(Buffer.empty(np.int64, size) for size in (rows, count + 2, count + 1)))
    sorting = {"choices": context.buffer(choices), "rows": rows, "count": count, "groups": groups}
    plan.add(group_rows, 1, _CYCLES_PER_ROW * rows, **sorting, check=plan.check(str(layer)))

    bits = layer.descriptor.bits or 8 * weights.dtype.itemsize
    pitch = weights.info.nbytes // (count * width)
    stored, padded = context.buffer(weights).view(np.uint8), pitch * 8 // bits
    scales, zero_points = map(context.buffer, blocks) if blocks else (stored.view("f4"), stored)
    block_count = weights.shape[2] if blocks else 1
    band = COLUMNS * max(_WEIGHTS_IN_A_TASK // (COLUMNS * padded), 1)
    bands, chosen = sizes.ceil_divide(width, band), sizes.minimum(rows, count)
    plan.add(
        multiply_by_experts,
        chosen * bands,
        (rows + 4 * chosen) * width * padded // 16,
        source=context.buffer(x),
        target=context.buffer(layer.output),
        groups=groups,
        experts=Experts(
            stored, bits, pitch, scales, zero_points, block_count, padded // block_count
        ),
        depth=depth,
        width=width,
        band=band,
        bands=bands,
        room=Scratch(np.float32, COLUMNS * (padded + _SKEW)),
        room_pitch=padded + _SKEW,
    )


RULE = Rule(_lower)
