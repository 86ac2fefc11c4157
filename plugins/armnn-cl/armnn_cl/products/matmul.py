"""The rule for FullyConnected and BatchMatMul."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_core import Tensor
from armnn_core.backend import Array, Layer

from ..launch import Buffer, Divisor, Launch, Specialized
from ..plan import Plan
from . import convolution
from .epilogue import make_epilogue
from .packing import by_group, can_pack, needs_wide_sums
from .problem import Arithmetic, Geometry, ceil_div, unrolling

_ITEM_ROWS = 4


def refusal(layer: Layer) -> str | None:
    x = layer.inputs[0]
    if x.dtype.kind != "f" and not x.quantization and x.dtype != np.int32:
        return f"GpuAcc multiplies matrices of floats, int32 and quantized values, not {x.info}"
    if len(layer.inputs) > 2 and layer.inputs[2].data is None:
        return "GpuAcc needs the bias of a product to be a constant"
    return None


def lower(plan: Plan, layer: Layer, *chain: Layer) -> None:
    left, right = layer.inputs[:2]
    transposed = layer.type == "FullyConnected" or layer.descriptor.transpose_b
    geometry = Geometry(math.prod(left.shape[:-1]), left.shape[-1], layer.output.shape[-1])
    if (
        math.prod(right.shape[:-2]) > 1
        or convolution.operand_refusal(layer)
        or not can_pack(geometry)
    ):
        _multiply_variables(plan, layer, chain, transposed)
        return
    # One constant matrix is a 1x1 convolution, whose weights can be packed.
    weights = convolution.data_of(right).reshape(right.shape[-2:])
    by_column = weights if transposed else weights.T
    convolution.add(plan, convolution.make_problem(plan, layer, chain, geometry, by_column))


def _multiply_variables(plan: Plan, layer: Layer, chain: Sequence[Layer], transposed: bool) -> None:
    left, right = layer.inputs[:2]
    shape, depth = layer.output.shape, left.shape[-1]
    batch = shape[:-2] if layer.type == "BatchMatMul" else ()
    rows, columns = math.prod(shape[len(batch) : -1]), shape[-1]
    bias = convolution.bias_of(layer)
    arithmetic = _arithmetic(left, bias)
    row_items, quads = ceil_div(rows, _ITEM_ROWS), ceil_div(columns, 4)
    items = math.prod(batch) * row_items * quads

    def per_column(values: ArrayLike, dtype: DTypeLike) -> Buffer:
        return plan.constant(by_group(np.broadcast_to(values, columns).astype(dtype), 1))

    starts = np.stack([_matrix_starts(x, batch) for x in (left, right)], axis=-1)
    reads = {
        "left": plan.buffer(left),
        "right": plan.buffer(right),
        "starts": plan.constant(starts.astype(np.int32)),
    }
    if right.quantization:
        reads["zero_points"] = per_column(right.quantization.zero_points, np.int32)
    launch = Launch(
        kernel="matmul",
        files=("matmul",),
        size=(items,),
        reads=reads,
        values={
            "items": items,
            "quads": Divisor(quads),
            "row_items": Divisor(row_items),
            "rows": rows,
            "depth": depth,
            "transposed": Specialized(transposed),
            "whole_depth": Specialized(depth % 4 == 0),
            "left_zero_point": left.quantization.zero_point if left.quantization else 0,
        },
        defines={
            "ARITHMETIC": arithmetic.name,
            "ITEM_ROWS": _ITEM_ROWS,
            "EACH_SUM": unrolling(plan.traits.specializes),
        },
    )
    biases = per_column(0 if bias is None else bias, arithmetic.sum_dtype)
    epilogue = make_epilogue(plan, layer, chain, 1)
    plan.add(epilogue.after(launch, biases, columns))


def _arithmetic(left: Tensor, bias: Array | None) -> Arithmetic:
    if left.dtype.kind == "f":
        return Arithmetic.FLOAT
    wide = left.quantization and needs_wide_sums(left.dtype, left.shape[-1], bias)
    return Arithmetic.WIDE if wide else Arithmetic.INTEGER


def _matrix_starts(operand: Tensor, batch: tuple[int, ...]) -> Array:
    """For each matrix of the output, the index at which the operand's matrix begins."""
    own = operand.shape[:-2] if batch else ()
    numbers = np.arange(math.prod(own), dtype=np.int64).reshape(own)
    return np.broadcast_to(numbers * math.prod(operand.shape[-2:]), batch)
