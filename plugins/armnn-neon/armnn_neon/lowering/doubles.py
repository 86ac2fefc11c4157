"""FullyConnected and BatchMatMul in float64."""

import math

import numpy as np

from armnn_core.backend import Layer, sizes
from armnn_neon.kernels.buffers import NOTHING, Buffer
from armnn_neon.kernels.doubles import ROWS, Extents, multiply_doubles
from armnn_neon.lowering import elementwise
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.variable_weights import operand_pairs
from armnn_neon.runtime.records import PAIR
from armnn_neon.simd import instruction_set

_BAND_BYTES = 128 * 1024  # A band's rows are read again for each vector of columns.


def lower(context: Context, layer: Layer, *fused: Layer) -> None:
    """The layer has no bias."""
    (a, b), plan = layer.inputs, context.plan
    is_transposed = layer.type == "FullyConnected" or layer.descriptor.transpose_b
    columns, depth = b.shape[-2:][:: 1 if is_transposed else -1]
    right = context.buffer(b)
    if is_transposed and columns != 1:
        given, right = right, Buffer.empty(np.float64, b.info.size)
        shape, size = (math.prod(b.shape[:-2]), depth, columns), depth * columns
        with plan.only_where(b.info.size > 0):
            add_copy(plan, given, right, shape, (size, 1, depth), (size, columns, 1))
    if layer.type == "FullyConnected":
        count, rows, pairs = 1, math.prod(layer.output.shape[:-1]), NOTHING.view(PAIR)
    else:
        count, rows = math.prod(layer.output.shape[:-2]), layer.output.shape[-2]
        pairs = operand_pairs(plan, layer)
    cycles = layer.output.info.size * (depth + 1) * 2 // instruction_set().lanes
    fitting = sizes.maximum(_BAND_BYTES // (8 * ROWS * sizes.maximum(depth, 1)), 1) * ROWS
    band = sizes.minimum(plan.split(rows, cycles, ROWS)[1], fitting)
    bands = sizes.ceil_divide(rows, band)
    ends = {"left": context.buffer(a), "right": right, "target": context.buffer(layer.output)}
    extents = Extents(rows, band, bands, depth, columns)
    plan.add(multiply_doubles, count * bands, cycles, **ends, pairs=pairs, extents=extents)
    if fused:
        elementwise.lower(context, *fused)
