"""The weights that multiply a recurrent layer's state, in the panels that its kernel reads."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, sizes
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.kernels.recurrent import PANEL_REGISTERS, Matrix
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.programs import FLOAT
from armnn_neon.lowering.sharing import shared
from armnn_neon.simd import instruction_set


def panel_width() -> int:
    return PANEL_REGISTERS * instruction_set().lanes


def packed_matrices(context: Context, weights: Tensor, heights: Sequence[int]) -> list[Matrix]:
    """Consecutive groups of a matrix's rows, each in panels of its own."""
    width, depth = panel_width(), weights.shape[1]
    packed = None
    if weights.is_constant:
        storage = shared(
            lambda: _in_panels(np.asarray(weights.data), heights),
            weights,
            key=("CpuAcc recurrent weights", *heights),
            restore=partial(_from_panels, heights=heights, depth=depth),
        )
        packed = Buffer(storage, FLOAT)
    matrices, row, panel = [], 0, 0
    for height in heights:
        panels = sizes.ceil_divide(height, width)
        if packed is None:
            data = _packed_at_run_time(
                context, context.buffer(weights) + row * depth, height, depth
            )
        else:
            data = packed + panel * depth * width
        matrices.append(Matrix(data, panels, depth, sums=None))
        row, panel = row + height, panel + panels
    return matrices


def _in_panels(weights: Array, heights: Sequence[int]) -> Storage:
    width, groups = panel_width(), np.split(weights, np.cumsum(heights[:-1], dtype=int))
    padded = np.concatenate([np.pad(x, ((0, -len(x) % width), (0, 0))) for x in groups])
    return Buffer.of(padded.reshape(-1, width, weights.shape[1]).transpose(0, 2, 1)).storage


def _from_panels(storage: Storage, heights: Sequence[int], depth: int) -> Array:
    width = panel_width()
    panels = np.asarray(storage.content).view(FLOAT).reshape(-1, depth, width)
    is_real = np.concatenate([np.arange(n + -n % width) < n for n in heights])
    return panels.transpose(0, 2, 1).reshape(-1, depth)[is_real]


def _packed_at_run_time(context: Context, source: Buffer, height: int, depth: int) -> Buffer:
    """The padding is left as it is: nothing reads the sums that it goes into."""
    width = panel_width()
    target = Buffer.empty(FLOAT, sizes.ceil_divide(height, width) * width * depth)
    (whole, left), size = divmod(height, width), width * depth
    for offset, shape in (0, (whole, depth, width)), (whole * size, (1, depth, left)):
        ends = source + offset, target + offset
        add_copy(context.plan, *ends, shape, (size, 1, depth), (size, width, 1))
    return target
