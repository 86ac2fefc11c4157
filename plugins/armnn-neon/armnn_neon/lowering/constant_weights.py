"""A convolution or fully connected layer as a matrix product with weights packed at load."""

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, clamp_bounds, is_view
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.sparse_row import sparse_row
from armnn_neon.lowering import packing
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import repeat_columns
from armnn_neon.lowering.gemm import Gemm, Weights
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.operands import shared_packing, zero_point
from armnn_neon.native.memory import Buffer, Scratch
from armnn_neon.simd import instruction_set

_SPARSE_COLUMNS = 64  # With fewer, finding the zeros costs more than it saves.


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
    x, packed = layer.inputs[0], Weights(Buffer(storage, dtype), bias)
    may_skip = tile.product.group == 1 and _is_one_rectified_row(context, layer, geometry)
    if may_skip and np.isfinite(weights).all():
        _add_sparse_row(context, x, product, packed, epilogue)
    else:
        product.add(context.buffer(x), zero_point(x), packed, epilogue)


def _is_one_rectified_row(context: Context, layer: Layer, geometry: Geometry) -> bool:
    x = layer.inputs[0]
    if x.quantization or x.info.size != geometry.channels or geometry.groups > 1:
        return False
    producer = context.subgraph.producer(x)
    while producer and is_view(producer):
        producer = context.subgraph.producer(producer.inputs[0])
    bounds = clamp_bounds(producer) if producer else None
    wide = layer.output.info.size >= _SPARSE_COLUMNS
    return geometry.is_pointwise and wide and bounds is not None and bounds[0] == 0


def _add_sparse_row(
    context: Context, x: Tensor, product: Gemm, weights: Weights, epilogue: Epilogue
) -> None:
    tasks, blocks_per_task = context.plan.split(len(product.blocks), product.cycles / 2)
    context.plan.add(
        sparse_row,
        tasks,
        product.cycles / 2,
        source=context.buffer(x),
        depth=x.info.size,
        positions=Scratch(np.int64, x.info.size),
        weights=weights.packed,
        bias=weights.bias,
        block_columns=product.blocks["column"],
        block_count=len(product.blocks),
        blocks_per_task=blocks_per_task,
        epilogue=epilogue,
        tile=product.tile,
    )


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
