"""Constant weights in the layout of the matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_core.backend import Array, Layer
from armnn_neon.kernels.gemm import Tile
from armnn_neon.lowering.operands import bias_of, largest_sum, zero_point
from armnn_neon.lowering.tiles import float_products
from armnn_neon.native.memory import Storage, aligned_bytes
from armnn_neon.simd import Product, instruction_set, integer_product, matrix_product


@dataclass(frozen=True)
class Arithmetic:
    """How a layer's sums are computed."""

    products: Sequence[Product]
    """Those that the tile may use."""
    shift: int = 0
    """What brings the stored input into the range of the product's input."""
    wide: bool = False
    weight_offset: int = 0
    """What is taken from the weights to bring them into the range of the product's."""


def choose_arithmetic(layer: Layer, weights: Array, groups: int) -> Arithmetic:
    """The fastest exact arithmetic for a layer with these `centred` weights."""
    x = layer.inputs[0]
    if x.quantization is None:
        return Arithmetic(float_products())
    if x.dtype == np.int16:
        wide = largest_sum(layer, weights) >= 2**31
        return Arithmetic([integer_product(bytes_suffice=False)], wide=wide)
    least, greatest = int(weights.min()), int(weights.max())
    offset = max(greatest - 127, 0) + min(least + 128, 0)
    # An offset costs one more register of columns, and words cost twice the time of bytes.
    can_offset = greatest - least <= 255 and groups == 1 and len(weights) > instruction_set().lanes
    product = matrix_product(bytes_suffice=can_offset or fits_int8(weights))
    if product.input == "int16":
        return Arithmetic([product])
    shift = np.iinfo(product.input).min - np.iinfo(x.dtype).min
    return Arithmetic([product], shift, weight_offset=offset)


def fits_int8(weights: Array) -> bool:
    """Whether integers are all in the range of int8."""
    return bool(weights.min() >= -128 and weights.max() <= 127)


def folded_bias(layer: Layer, weights: Array, arithmetic: Arithmetic) -> Array:
    """The bias, less what the input's zero point adds to each sum."""
    bias = bias_of(layer)
    if layer.inputs[0].quantization is None:
        return bias
    totals = weights.reshape(len(weights), -1).sum(axis=1, dtype=np.int64)
    folded = bias - (zero_point(layer.inputs[0]) + arithmetic.shift) * totals
    return folded.astype(np.float64 if arithmetic.wide else np.int32)


def block_starts(count: int, width: int) -> Array:
    """Where the blocks begin that a kernel's `covering(count, width)` visits."""
    return np.minimum(np.arange(0, count, width), count - width)


def pack(weights: Array, starts: Array, tile: Tile, dtype: np.dtype[np.generic]) -> Storage:
    """Weights [column, segment, element] as blocks [segment, step, column, group]."""
    _, segments, length = weights.shape
    group = tile.product.group
    steps = -(-length // group)
    shape = (len(starts), segments, steps, tile.padded_columns, group)
    content = aligned_bytes(int(np.prod(shape)) * dtype.itemsize)
    if tile.overlap:  # The elements that two steps share have half their weight in each.
        elements = np.r_[: (steps - 1) * group, length - group : length]
        weights = (weights / np.bincount(elements).astype(dtype))[..., elements]
    elif length % group:
        weights = np.pad(weights, ((0, 0), (0, 0), (0, -length % group)))
    grouped = weights.reshape(len(weights), segments, steps, group).transpose(1, 2, 0, 3)
    for block, start in zip(content.view(dtype).reshape(shape), starts.tolist()):
        block[:, :, : tile.columns] = grouped[:, :, start : start + tile.columns]
    return Storage(content.nbytes, content)
