"""FullyConnected and BatchMatMul."""

import math
from dataclasses import replace

import numpy as np

from armnn_core.backend import Layer, Rule
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import bfloat16, doubles, matrix_gemm, operands
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import product_rule
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.variable_weights import add_variable_product
from armnn_neon.simd import integer_product


def _one_constant_matrix(layer: Layer) -> tuple[Geometry, int] | None:
    """If the weights are one: all the rows that meet it, and the axis of its columns."""
    x, weights = layer.inputs[:2]
    if not weights.is_constant or math.prod(weights.shape[:-2]) != 1:
        return None
    is_plain = layer.type == "BatchMatMul" and not layer.descriptor.transpose_b
    column_axis, depth_axis = (-1, -2) if is_plain else (-2, -1)
    return Geometry.of_matrices(1, math.prod(x.shape[:-1]), weights.shape[depth_axis]), column_axis


def _lower(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    if found := _one_constant_matrix(layer):
        all_rows, column_axis = found
        add_constant_product(context, layer, all_rows, epilogue, column_axis)
    else:
        add_variable_product(context, layer, epilogue)


def _is_on_unit(layer: Layer) -> bool:
    if not (found := _one_constant_matrix(layer)):
        return False
    x, all_rows, columns = layer.inputs[0], found[0], layer.inputs[1].shape[found[1]]
    product = bfloat16.product_for(layer, all_rows, columns)
    if x.quantization:
        product = integer_product(bytes_suffice=x.dtype.itemsize == 1)
    return product is not None and matrix_gemm.suits(product, all_rows, columns)


def _batch_matmul_refusal(layer: Layer) -> str | None:
    a = layer.inputs[0]
    if a.dtype == np.int16 and operands.zero_point(a):
        return "a 16-bit operand must have the zero point 0"
    return operands.type_refusal(layer)


def _also_in_float64(rule: Rule) -> Rule:
    def lower(context: Context, layer: Layer, *fused: Layer) -> None:
        (doubles.lower if layer.output.dtype == np.float64 else rule.lower)(context, layer, *fused)

    def refusal(layer: Layer) -> str | None:
        if layer.output.dtype != np.float64:
            return rule.refusal(layer)
        return "it adds a float64 bias separately" if layer.inputs[2:] else None

    return replace(rule, lower=lower, refusal=refusal)


FULLY_CONNECTED = _also_in_float64(product_rule(_lower, operands.refusal, _is_on_unit))
BATCH_MATMUL = _also_in_float64(product_rule(_lower, _batch_matmul_refusal, _is_on_unit))
