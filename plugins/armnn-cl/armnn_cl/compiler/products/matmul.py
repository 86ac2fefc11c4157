"""The rule for FullyConnected and BatchMatMul."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armnn_core.backend import Array, Layer, sizes, walks

from ..builder import PlanBuilder
from ..launch import Divisor, Launch, Specialized
from ..operators.walk_tables import walk_table
from . import convolution
from .epilogue import make_epilogue
from .packing import by_group, can_pack, needs_wide_sums
from .problem import Arithmetic, Geometry, Problem, ceil_div, unrolling

_ITEM_ROWS = 4


def refusal(layer: Layer) -> str | None:
    x = layer.inputs[0]
    if x.dtype.kind != "f" and not x.quantization and x.dtype != np.int32:
        return f"GpuAcc multiplies matrices of floats, int32 and quantized values, not {x.info}"
    if len(layer.inputs) > 2 and not layer.inputs[2].is_constant:
        return "GpuAcc needs the bias of a product to be a constant"
    return None


def lower(plan: PlanBuilder, layer: Layer, *chain: Layer) -> None:
    if has_packed_weights(layer):
        convolution.add(plan, problem_of(plan, layer, *chain))
    else:
        _multiply_variables(plan, layer, chain, _is_transposed(layer))


def has_packed_weights(layer: Layer) -> bool:
    """One constant matrix is a 1x1 convolution, whose weights can be packed."""
    return not (
        convolution.operand_refusal(layer)
        or math.prod(layer.inputs[1].shape[:-2]) > 1
        or not can_pack(_geometry(layer))
    )


def problem_of(plan: PlanBuilder, layer: Layer, *chain: Layer) -> Problem:
    arrange = _matrix if _is_transposed(layer) else _transposed_matrix
    return convolution.make_problem(plan, layer, chain, _geometry(layer), arrange)


def _is_transposed(layer: Layer) -> bool:
    return layer.type == "FullyConnected" or layer.descriptor.transpose_b


def _geometry(layer: Layer) -> Geometry:
    left, right = layer.inputs[:2]
    columns, depth = right.shape[-2:] if _is_transposed(layer) else right.shape[:-3:-1]
    return Geometry(math.prod(left.shape[:-1]), depth, columns)


def _matrix(weights: Array) -> Array:
    return weights.reshape(weights.shape[-2:])


def _transposed_matrix(weights: Array) -> Array:
    return _matrix(weights).T


def _multiply_variables(
    plan: PlanBuilder, layer: Layer, chain: Sequence[Layer], transposed: bool
) -> None:
    left, right = layer.inputs[:2]
    shape, depth = layer.output.shape, left.shape[-1]
    batch = shape[:-2] if layer.type == "BatchMatMul" else ()
    bias = convolution.bias_of(layer)
    rows, columns = math.prod(shape[len(batch) : -1]), (bias.shape if bias else shape)[-1]
    arithmetic = _arithmetic(plan, layer)
    row_items, quads = ceil_div(rows, _ITEM_ROWS), ceil_div(columns, 4)
    items = math.prod(batch) * row_items * quads

    # An open number of columns can have neither a bias nor scales of their own.
    tabled = 4 if sizes.is_open(columns) else columns

    def per_column(values: ArrayLike, dtype: DTypeLike) -> Array:
        return by_group(np.broadcast_to(values, tabled).astype(dtype), 1)

    strides = (
        walks.broadcast(x.shape, (*batch, *x.shape[-2:])) if batch else () for x in (left, right)
    )
    batches = walks.merged(batch, *strides)
    reads = {
        "left": plan.buffer(left),
        "right": plan.buffer(right),
        "batches": plan.table(walk_table(batches)),
    }
    if right.quantization:
        reads["zero_points"] = plan.constant(per_column(right.quantization.zero_points, np.int32))
    launch = Launch(
        kernel="matmul",
        files=("walk", "matmul"),
        size=(items,),
        reads=reads,
        values={
            "items": items,
            "quads": Divisor(quads),
            "row_items": Divisor(row_items),
            "batch_rank": Specialized(len(batches)),
            "rows": rows,
            "depth": depth,
            "transposed": Specialized(transposed),
            "whole_depth": Specialized.is_multiple(depth, 4),
            "left_zero_point": left.quantization.zero_point if left.quantization else 0,
        },
        defines={
            "ARITHMETIC": arithmetic.name,
            "ITEM_ROWS": _ITEM_ROWS,
            "EACH_SUM": unrolling(plan.traits.specializes),
        },
    )
    dtype = arithmetic.sum_dtype
    if bias:
        biases = plan.derived(lambda data: per_column(data, dtype), bias, ("in quads", dtype))
    else:
        biases = plan.constant(per_column(0, dtype))
    plan.add(make_epilogue(plan, layer, chain, tabled).after(launch, biases, columns))


def _arithmetic(plan: PlanBuilder, layer: Layer) -> Arithmetic:
    left = layer.inputs[0]
    if left.dtype.kind == "f":
        return Arithmetic.FLOAT
    wide = left.quantization and needs_wide_sums(
        left.dtype, left.shape[-1], convolution.largest_bias(plan, layer)
    )
    return Arithmetic.WIDE if wide else Arithmetic.INTEGER
