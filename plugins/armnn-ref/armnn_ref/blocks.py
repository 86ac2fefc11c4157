"""Layers whose weights stay packed in blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core.backend import Array, Layer

from .indexing import checked

_ROWS_AT_ONCE = 256  # All the real weights would take up to eight times the memory.


def _real_rows(bits: int, depth: int, weights: Array, scales: Array, zero_points: Array) -> Array:
    """Any leading axes, then `depth` real weights."""
    count = weights.shape[-1] * 8 // bits
    if bits == 4:
        weights = np.stack([weights % 16, weights // 16], -1).reshape(*scales.shape, count)
    real = (weights.astype(np.float32) - zero_points[..., None]) * np.float32(scales[..., None])
    return real.reshape(*scales.shape[:-1], scales.shape[-1] * count)[..., :depth]


def block_fully_connected(layer: Layer, x: Array, *operands: Array) -> Array:
    sums, x = np.empty(layer.output.shape, np.float32), x.astype(np.float32)
    for first in range(0, sums.shape[-1], _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        packed = (operand[rows] for operand in operands[:3])
        sums[..., rows] = x @ _real_rows(layer.descriptor.bits, x.shape[-1], *packed).T
    return (sums + sum(operands[3:])).astype(layer.output.dtype)


def block_gather(layer: Layer, *inputs: Array) -> Array:
    *operands, indices = inputs
    rows = checked(layer, indices, len(operands[0]))
    return _real_rows(layer.descriptor.bits, layer.descriptor.depth, *(x[rows] for x in operands))


def expert_fully_connected(layer: Layer, x: Array, choices: Array, *operands: Array) -> Array:
    count, bits = len(operands[0]), layer.descriptor.bits
    result, choices = (
        np.empty(layer.output.shape, np.float32),
        checked(layer, choices, count) % count,
    )
    for expert in np.unique(choices):
        own = [operand[expert] for operand in operands]
        weights = _real_rows(bits, x.shape[1], *own) if bits else own[0].astype(np.float32)
        result[choices == expert] = x[choices == expert] @ weights.T
    return result


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "BlockFullyConnected": block_fully_connected,
    "BlockGather": block_gather,
    "ExpertFullyConnected": expert_fully_connected,
}
