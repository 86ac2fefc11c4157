"""A convolution or fully connected layer as a matrix product with weights packed at load."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, clamp_bounds, is_view, sizes
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import bfloat16, matrix_gemm, operands
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import repeat_columns
from armnn_neon.lowering.gemm import Inputs, Weights
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.packing import Arithmetic, Packed, choose_arithmetic
from armnn_neon.lowering.rows import may_have_one_row, row_ranges, rows_to_tile
from armnn_neon.lowering.sharing import shared
from armnn_neon.lowering.tiles import choose_tile
from armnn_neon.simd import FLOAT_PRODUCT, Product, instruction_set

_SPARSE_COLUMNS = 64  # With fewer, finding the zeros costs more than it saves.


@dataclass(frozen=True)
class _Prepared:
    """What the programs of a model share of a layer's weights."""

    packed: Packed
    arithmetic: Arithmetic


def add_constant_product(
    context: Context, layer: Layer, geometry: Geometry, epilogue: Epilogue, column_axis: int = 0
) -> None:
    """Add the product of a layer's input and its weights."""
    x, plan = layer.inputs[0], context.plan
    columns = layer.inputs[1].shape[column_axis]
    fold = _fold(geometry, columns) if x.quantization else 1
    prepared = _prepare(layer, column_axis, geometry, fold)
    plan.kept.append(prepared)
    packed, arithmetic = prepared.packed, prepared.arithmetic
    tile, bias = packed.tile, np.tile(operands.bias_of(layer), fold)
    if x.quantization:
        tile = replace(tile, wide=x.dtype == np.int16 and _may_outgrow_int32(x, packed, bias))
        bias = _folded_bias(x, prepared, bias, geometry.folded(fold))
        bias = bias.astype(np.float64 if tile.wide else np.int32)
    if fold > 1:
        epilogue = repeat_columns(epilogue, fold)
    weights = Weights(packed.buffer, columns * fold, tile, bias, arithmetic.weight_offset)
    for case in row_ranges(plan, geometry.folded(fold).upright()):
        inputs = Inputs(context.buffer(x), case, operands.zero_point(x), arithmetic.shift)
        may_skip = tile.product == FLOAT_PRODUCT and columns >= _SPARSE_COLUMNS
        for product in matrix_gemm.products(plan, inputs, weights, epilogue):
            if may_skip and _is_one_rectified_row(context, x, case) and packed.is_finite:
                product.add_skipping_zeros()
            else:
                product.add()


def packed_weights(context: Context, layer: Layer, geometry: Geometry) -> Packed:
    """Those of a fully connected layer with at least a register of columns, as it will use them."""
    context.plan.kept.append(prepared := _prepare(layer, -2, geometry, fold=1))
    return prepared.packed


def _prepare(layer: Layer, column_axis: int, geometry: Geometry, fold: int) -> _Prepared:
    """Pack the weights, unless they have been. The first use chooses the width of their blocks."""
    x, weights = layer.inputs[:2]
    final = geometry.folded(fold).upright()
    segments, groups = final.segments, geometry.groups
    zero_points = weights.quantization.zero_points if weights.quantization else (0,)
    shape = list(weights.shape)
    shape.insert(0, shape.pop(column_axis))
    columns = shape[0] * fold
    rounding = bfloat16.product_for(layer, final, columns)

    def make() -> _Prepared:
        values = np.moveaxis(np.asarray(weights.data), column_axis, 0)
        zeros = np.broadcast_to(np.array(zero_points, np.int16), len(values))
        if fold > 1:
            values = _side_by_side(operands.centred(weights, column_axis), geometry, fold)
            zeros = np.zeros(columns, np.int16)
        values = values.reshape(columns, segments.count, segments.length)
        return _pack(x, values, zeros.reshape(-1, 1, 1), final, rounding)

    restore = partial(_restored, shape, column_axis)
    folding = (fold, geometry.horizontal.stride) if fold > 1 else None
    layout = column_axis % len(shape), groups, segments.length, folding
    key = ("CpuAcc product", x.dtype, zero_points, *layout, rounding)
    return shared(make, weights, key=key, restore=restore if fold == 1 and not rounding else None)


def _restored(shape: list[int], column_axis: int, prepared: _Prepared) -> Array:
    return np.moveaxis(prepared.packed.unpack().reshape(shape), 0, column_axis)


def _pack(
    x: Tensor, values: Array, zeros: Array, geometry: Geometry, rounding: Product | None
) -> _Prepared:
    columns, count, length = values.shape
    span = _centred_span(values, zeros) if x.quantization else (0, 0)
    columns_per_offset = columns if geometry.groups == 1 else 0  # Each group would need its own.
    arithmetic = choose_arithmetic(x.dtype, span, columns_per_offset, may_have_one_row(geometry))
    if rounding and (halves := bfloat16.rounded(values)) is not None:
        values, arithmetic = halves, Arithmetic([rounding])
    extents = rows_to_tile(geometry), columns // geometry.groups, length, count
    tile = matrix_gemm.fitted(choose_tile(arithmetic.products, *extents), geometry, columns)
    dtype = np.dtype(tile.product.weight)
    if dtype == np.int16 and all(-128 <= end - arithmetic.weight_offset <= 127 for end in span):
        dtype = np.dtype(np.int8)  # The kernel widens them as it loads them.
    zeros = zeros + arithmetic.weight_offset
    packed = Packed(values, zeros if zeros.any() else None, geometry.groups, tile, dtype)
    return _Prepared(packed, arithmetic)


def _centred_span(values: Array, zeros: Array) -> tuple[int, int]:
    """The least and the greatest of integer weights less their zero points."""
    if (zeros == zeros[0]).all():
        return int(values.min()) - zeros.item(0), int(values.max()) - zeros.item(0)
    least, greatest = (pick(values, (1, 2), keepdims=True) - zeros for pick in (np.min, np.max))
    return int(least.min()), int(greatest.max())


def _may_outgrow_int32(x: Tensor, packed: Packed, bias: Array) -> bool:
    largest_input = 2**15 + abs(operands.zero_point(x))
    return operands.magnitude(packed.magnitudes * largest_input + np.abs(bias)) >= 2**31


def _folded_bias(x: Tensor, prepared: _Prepared, bias: Array, geometry: Geometry) -> Array:
    """The bias, less what the input's zero point adds to each sum."""
    if not (zero := operands.zero_point(x) + prepared.arithmetic.shift):
        return bias
    depth = geometry.segments.count * geometry.segments.length
    return bias - zero * (prepared.packed.totals + depth * prepared.arithmetic.weight_offset)


def _is_one_rectified_row(context: Context, x: Tensor, geometry: Geometry) -> bool:
    if x.quantization or not geometry.is_pointwise or (geometry.pixels, geometry.groups) != (1, 1):
        return False
    producer = context.subgraph.producer(x)
    while producer and is_view(producer):
        producer = context.subgraph.producer(producer.inputs[0])
    bounds = clamp_bounds(producer) if producer else None
    return bounds is not None and bounds[0] == 0


def _fold(geometry: Geometry, columns: int) -> int:
    """How many neighbouring pixels of few channels should share a register of integers.

    Floats cannot: the zero weights between them would turn an infinite input into NaN.
    """
    axis = geometry.horizontal
    if geometry.groups > 1 or axis.dilation > 1 or axis.stride > axis.taps:
        return 1
    most = max(1, instruction_set().lanes // columns)
    return max(fold for fold in range(1, most + 1) if sizes.known_factor(axis.outputs) % fold == 0)


def _side_by_side(weights: Array, geometry: Geometry, fold: int) -> Array:
    """The weights of `geometry.folded(fold)`."""
    axis = geometry.horizontal
    taps = weights.reshape(len(weights), geometry.vertical.taps, axis.taps, geometry.channels)
    margins = ((i * axis.stride, (fold - 1 - i) * axis.stride) for i in range(fold))
    return np.concatenate([np.pad(taps, ((0, 0), (0, 0), pair, (0, 0))) for pair in margins])
