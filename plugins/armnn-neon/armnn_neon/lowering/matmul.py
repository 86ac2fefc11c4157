"""FullyConnected and BatchMatMul."""

import math

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import pack_weights
from armnn_neon.lowering import operands
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import product_rule
from armnn_neon.lowering.gemm import Gemm, Weights
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.packing import Arithmetic
from armnn_neon.lowering.tiles import float_products
from armnn_neon.native.memory import Buffer
from armnn_neon.simd import FLOAT_PRODUCT, integer_product


def _all_rows(x: Tensor) -> Geometry:
    return Geometry.of_matrices(1, math.prod(x.shape[:-1]), x.shape[-1])


def _lower_fully_connected(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    weights = operands.centred(layer.inputs[1], 0)
    add_constant_product(context, layer, _all_rows(layer.inputs[0]), weights, epilogue)


def _lower_batch_matmul(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    a, b = layer.inputs
    transposed = layer.descriptor.transpose_b
    *batch, rows, columns = layer.output.shape
    if b.data is not None and math.prod(b.shape[:-2]) == 1:
        weights = operands.centred(b, -2 if transposed else -1)
        add_constant_product(context, layer, _all_rows(a), weights, epilogue)
        return
    widest = float_products()[-1]
    plain = not a.quantization and not any(tap.per_column for tap in epilogue.taps)
    if rows == 1 and transposed and plain and a.shape[-1] % widest.group == 0:
        # A single row is a single column of weights as it lies, and the output is the same.
        a, b, rows, columns, arithmetic = b, a, columns, 1, Arithmetic([widest])
    elif a.quantization:
        words = integer_product(bytes_suffice=False)
        arithmetic = Arithmetic([words], -operands.zero_point(a), wide=a.dtype == np.int16)
    else:
        arithmetic = Arithmetic([FLOAT_PRODUCT])
    geometry = Geometry.of_matrices(math.prod(batch), rows, a.shape[-1])
    product = Gemm(context.plan, geometry, columns, arithmetic)
    packed = (
        context.buffer(b) if widest in arithmetic.products else _packed(context, layer, product)
    )
    matrices = list(zip(_broadcast_indices(a, batch), _broadcast_indices(b, batch)))
    product.add(context.buffer(a), 0, Weights(packed, None, matrices), epilogue)


def _packed(context: Context, layer: Layer, product: Gemm) -> Buffer:
    """Add the steps that pack the right matrices on each run."""
    b, tile = layer.inputs[1], product.tile
    count, depth, columns = (
        math.prod(b.shape[:-2]),
        layer.inputs[0].shape[-1],
        layer.output.shape[-1],
    )
    depth_stride, column_stride = (1, depth) if layer.descriptor.transpose_b else (columns, 1)
    matrix_size = len(product.blocks) * product.block_size
    source, target = context.buffer(b), Buffer.empty(tile.product.weight, count * matrix_size)
    if b.quantization:
        context.plan.add(
            pack_weights,
            count,
            b.info.size,
            source=source,
            target=target,
            zero_points=np.broadcast_to(np.array(b.quantization.zero_points, np.int16), columns),
            depth=depth,
            columns=columns,
            depth_stride=depth_stride,
            column_stride=column_stride,
            matrix_size=matrix_size,
            tile=tile,
        )
        return target
    reads = (depth * columns, tile.columns * column_stride, depth_stride, column_stride)
    writes = (matrix_size, product.block_size, tile.padded_columns, 1)
    whole = columns // tile.columns
    add_copy(context.plan, source, target, (count, whole, depth, tile.columns), reads, writes)
    if columns % tile.columns:
        rest = (
            source + (columns - tile.columns) * column_stride,
            target + whole * product.block_size,
        )
        add_copy(context.plan, *rest, (count, 1, depth, tile.columns), reads, writes)
    return target


def _broadcast_indices(x: Tensor, batch: list[int]) -> list[int]:
    """For each matrix of the output, the one of `x` that it reads."""
    numbers = np.arange(math.prod(x.shape[:-2])).reshape(x.shape[:-2])
    return np.broadcast_to(numbers, batch).ravel().tolist()


def _batch_matmul_refusal(layer: Layer) -> str | None:
    a = layer.inputs[0]
    if a.dtype == np.int16 and operands.zero_point(a):
        return "a 16-bit operand must have the zero point 0"
    return operands.type_refusal(layer)


FULLY_CONNECTED = product_rule(_lower_fully_connected, operands.refusal)
BATCH_MATMUL = product_rule(_lower_batch_matmul, _batch_matmul_refusal)
