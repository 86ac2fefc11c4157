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
from armnn_neon.lowering.packing import Arithmetic
from armnn_neon.native.memory import Buffer
from armnn_neon.simd import FLOAT_PRODUCT, integer_product


def _all_rows(x: Tensor) -> Geometry:
    return Geometry.of_matrices(1, math.prod(x.shape[:-1]), x.shape[-1])


def _lower_fully_connected(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    weights = operands.centred(layer.inputs[1], 0)
    add_constant_product(context, layer, _all_rows(layer.inputs[0]), weights, epilogue)


def _lower_batch_matmul(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    a, b = layer.inputs
    if b.data is None or math.prod(b.shape[:-2]) > 1:
        _add_variable_product(context, layer, epilogue)
    else:
        weights = operands.centred(b, -2 if layer.descriptor.transpose_b else -1)
        add_constant_product(context, layer, _all_rows(a), weights, epilogue)


def _add_variable_product(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    """Pack the right matrices on each run. Zero points are taken from both sides beforehand."""
    a, b = layer.inputs
    *batch, rows, columns = layer.output.shape
    depth, count = a.shape[-1], math.prod(b.shape[:-2])
    arithmetic, zero_points = Arithmetic(FLOAT_PRODUCT), None
    if b.quantization:
        words = integer_product(bytes_suffice=False)
        arithmetic = Arithmetic(words, -operands.zero_point(a), wide=a.dtype == np.int16)
        zero_points = np.broadcast_to(np.array(b.quantization.zero_points, np.int16), columns)
    geometry = Geometry.of_matrices(math.prod(batch), rows, depth)
    product = Gemm(context.plan, geometry, columns, arithmetic)
    matrix_size = len(product.blocks) * product.block_size
    packed = Buffer.empty(arithmetic.product.weight, count * matrix_size)
    transposed = layer.descriptor.transpose_b
    context.plan.add(
        pack_weights,
        count,
        b.info.size * (1 if transposed or b.quantization else 0.2),
        source=context.buffer(b),
        target=packed,
        zero_points=zero_points,
        depth=depth,
        columns=columns,
        depth_stride=1 if transposed else columns,
        column_stride=depth if transposed else 1,
        matrix_size=matrix_size,
        tile=product.tile,
        columns_adjoin=not transposed,
    )
    matrices = list(zip(_broadcast_indices(a, batch), _broadcast_indices(b, batch)))
    product.add(context.buffer(a), 0, Weights(packed, None, matrices), epilogue)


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
