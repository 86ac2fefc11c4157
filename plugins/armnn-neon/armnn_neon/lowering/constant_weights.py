"""A convolution or fully connected layer as a matrix product with weights packed at load."""

import numpy as np

from armnn_core.backend import Array, Layer
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import packing
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import repeat_columns
from armnn_neon.lowering.gemm import Gemm, Weights
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.operands import shared_packing, zero_point
from armnn_neon.native.memory import Buffer
from armnn_neon.simd import instruction_set


def add_constant_product(
    context: Context, layer: Layer, geometry: Geometry, weights: Array, epilogue: Epilogue
) -> None:
    """Add the product of a layer's input and `centred` weights [column, window...]."""
    arithmetic = packing.choose_arithmetic(layer, weights, geometry.groups)
    bias = packing.folded_bias(layer, weights, arithmetic)
    if layer.inputs[0].quantization and (fold := _fold(geometry, len(weights))) > 1:
        weights, geometry = _side_by_side(weights, geometry, fold), geometry.folded(fold)
        bias, epilogue = np.tile(bias, fold), repeat_columns(epilogue, fold)
    product = Gemm(context.plan, geometry.upright(), len(weights), arithmetic)
    tile = product.tile
    dtype = np.dtype(tile.product.weight)
    if dtype == np.int16 and tile.rows <= 2 and packing.fits_int8(weights):
        dtype = np.dtype(np.int8)  # With so few rows, reading the weights is all the cost.
    segmented = weights.reshape(len(weights), len(product.segments), product.length)
    if arithmetic.weight_offset:
        segmented = segmented - arithmetic.weight_offset
    layout = (segmented.shape, geometry.groups, geometry.horizontal.stride, tile.columns)
    storage = shared_packing(
        layer,
        lambda: packing.pack(segmented, product.blocks["column"], tile, dtype),
        tile.product,
        dtype,
        *layout,
    )
    x = layer.inputs[0]
    product.add(context.buffer(x), zero_point(x), Weights(Buffer(storage, dtype), bias), epilogue)


def _fold(geometry: Geometry, columns: int) -> int:
    """How many neighbouring pixels of few channels should share a register of integers.

    Floats cannot: the zero weights between them would turn an infinite input into NaN.
    """
    axis = geometry.horizontal
    if geometry.groups > 1 or axis.dilation > 1 or axis.stride > axis.taps:
        return 1
    most = max(1, instruction_set().lanes // columns)
    return max(fold for fold in range(1, most + 1) if axis.outputs % fold == 0)


def _side_by_side(weights: Array, geometry: Geometry, fold: int) -> Array:
    """The weights of `geometry.folded(fold)`."""
    axis = geometry.horizontal
    taps = weights.reshape(len(weights), geometry.vertical.taps, axis.taps, geometry.channels)
    margins = ((i * axis.stride, (fold - 1 - i) * axis.stride) for i in range(fold))
    return np.concatenate([np.pad(taps, ((0, 0), (0, 0), pair, (0, 0))) for pair in margins])
