"""Constant weights in the layout of the matrix product."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from armnn_core.backend import Array, sizes, weight_bytes
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.tiles import float_products
from armnn_neon.lowering.threads import in_parts
from armnn_neon.runtime.formulas.products import block_starts
from armnn_neon.simd import (
    FLOAT16_PRODUCT,
    Product,
    instruction_set,
    integer_product,
    matrix_product,
)

_COLUMNS_TO_HIDE_OFFSET = 256


@dataclass(frozen=True)
class Arithmetic:
    """How a layer's sums are computed."""

    products: Sequence[Product]
    """Those that the tile may use."""
    shift: int = 0
    """What brings the stored input into the range of the product's input."""
    weight_offset: int = 0
    """What is taken from the weights to bring them into the range of the product's."""


def choose_arithmetic(
    dtype: np.dtype[Any], span: tuple[int, int], columns: int, is_bound_by_memory: bool
) -> Arithmetic:
    """The fastest exact arithmetic for inputs of `dtype`, and centred weights within `span`.

    Weights that straddle the range of int8 can be moved into it, at the cost of one more register
    of `columns`. That pays if it avoids a product of words, or if memory matters most.
    """
    if dtype == np.float32:
        return Arithmetic(float_products())
    if dtype == np.float16:
        return Arithmetic([FLOAT16_PRODUCT])
    if dtype == np.int16:
        return Arithmetic([integer_product(bytes_suffice=False)])
    least, greatest = span
    offset = max(greatest - 127, 0) + min(least + 128, 0)
    fits = greatest - least <= 255 and (not offset or columns > instruction_set().lanes)
    product = matrix_product(bytes_suffice=fits, largest_weight=max(-least, greatest))
    if product.input == "int16":
        pays = fits and is_bound_by_memory and columns >= _COLUMNS_TO_HIDE_OFFSET
        return Arithmetic([product], weight_offset=offset if pays else 0)
    shift = np.iinfo(product.input).min - np.iinfo(dtype).min
    return Arithmetic([product], shift, weight_offset=offset)


def block_size(tile: Tile, segments: int, length: int) -> int:
    """The elements of a packed block."""
    group = tile.product.group
    return segments * sizes.ceil_divide(length, group) * group * tile.padded_columns


def pack(
    weights: Array,
    starts: Array,
    tile: Tile,
    dtype: np.dtype[np.generic],
    zeros: Array | None = None,
) -> Storage:
    """Weights [column, segment, element] less `zeros`, as blocks [segment, step, column, group]."""
    _, segments, length = weights.shape
    group = tile.product.group
    content = weight_bytes(len(starts) * block_size(tile, segments, length) * dtype.itemsize)
    if tile.overlap:  # The elements that two steps share have half their weight in each.
        elements = np.r_[: length - length % group, length - group : length]
        weights = (weights / np.bincount(elements).astype(dtype))[..., elements]
    blocks = content.view(dtype).reshape(len(starts), segments, -1, tile.padded_columns, group)

    def fill(part: slice) -> None:
        for block, start in zip(blocks[part], starts[part].tolist()):
            columns = slice(start, start + tile.columns)
            values = weights[columns] if zeros is None else weights[columns] - zeros[columns]
            if group > 1 and not length % group and values.strides[2] == values.itemsize:
                # A whole group moves as one element.
                size = group * dtype.itemsize
                whole = f"V{size}" if size > 8 else f"u{size}"
                block, values = block.view(whole), values.astype(dtype, copy=False).view(whole)
            for packed, plain in _members(block, values):
                copy_transposed(packed, plain)

    in_parts(fill, len(starts), content.nbytes)
    return Storage(content.nbytes, content)


def copy_transposed(target: Array, source: Array) -> None:
    """Rows that lie a multiple of 2 KB apart share a few sets of the cache, so take 8 at a time."""
    width = 8 if source.strides[-1] % 2048 == 0 else max(source.shape[-1], 1)
    for first in range(0, source.shape[-1], width):
        target[..., first : first + width] = source[..., first : first + width]


def _members(block: Array, columns: Array) -> Iterator[tuple[Array, Array]]:
    """For each place in a group, views of the same weights in a block and in its plain columns."""
    group = block.shape[-1]
    for member in range(group):
        plain = columns[..., member::group].transpose(1, 2, 0)
        yield block[:, : plain.shape[1], : len(columns), member], plain


class Packed:
    """Packed weights. What lowering asks about their values is read from the blocks, once."""

    def __init__(
        self, weights: Array, zeros: Array | None, groups: int, tile: Tile, dtype: np.dtype[Any]
    ) -> None:
        """`weights` are [column, segment, element], and `zeros` [column, 1, 1]."""
        self.tile = tile
        self._shape, self._dtype, self.zeros = weights.shape, weights.dtype, zeros
        self._starts = block_starts(len(weights), tile.columns, groups)
        storage = pack(weights, self._starts, tile, dtype, zeros)
        self.buffer = Buffer(storage, dtype)
        # Halving may round, so the last group of a tile that overlaps is also kept as it was.
        self._last_group = weights[..., -tile.product.group :].copy() if tile.overlap else None

    @property
    def _blocks(self) -> Array:
        shape = (
            len(self._starts),
            self._shape[1],
            -1,
            self.tile.padded_columns,
            self.tile.product.group,
        )
        return np.asarray(self.buffer.storage.content).view(self.buffer.dtype).reshape(shape)

    def unpack(self) -> Array:
        """The weights that were given."""
        weights = np.empty(self._shape, self._dtype)
        for block, start in zip(self._blocks, self._starts.tolist()):
            for packed, plain in _members(block, weights[start : start + self.tile.columns]):
                plain[...] = packed
        if self._last_group is not None:
            weights[..., -self.tile.product.group :] = self._last_group
        if self.zeros is not None:
            weights += self.zeros.astype(self._dtype)  # What wrapped above wraps back.
        return weights

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite([self._blocks.min(), self._blocks.max()]).all())

    @cached_property
    def totals(self) -> Array:
        """The sum of each column of integers."""
        return self._column_sums(self._blocks)

    @cached_property
    def magnitudes(self) -> Array:
        """The same of their absolute values."""
        return self._column_sums(np.abs(block, dtype=np.int16) for block in self._blocks)

    def _column_sums(self, blocks: Iterable[Array]) -> Array:
        columns, width = np.empty(self._shape[0], np.int64), self.tile.columns
        for block, start in zip(blocks, self._starts.tolist()):
            # Weights have at most 9 bits, and NumPy sums int32 twice as fast.
            held = np.int32 if block.shape[0] * block.shape[1] < 2**22 else np.int64
            columns[start : start + width] = block.sum((0, 1), held).sum(-1, np.int64)[:width]
        return columns
