"""The step of a matrix product, for convolutions and matrix layers alike."""

from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import Array, sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import Depth, Lookahead, Tile
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.kernels.products import (
    Matrices,
    Operands,
    RowSums,
    Shares,
    Windows,
    gemm,
    gemv,
    sliced_gemm,
)
from armnn_neon.kernels.sparse_row import sparse_row
from armnn_neon.kernels.staging import Staging
from armnn_neon.lowering import packing
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.partition import Traffic, partition
from armnn_neon.lowering.rows import may_have_few_rows, rows_to_tile
from armnn_neon.lowering.tiles import (
    blocks_side_by_side,
    shortened,
    tile_costs,
    with_best_height,
)
from armnn_neon.runtime.formulas.products import BLOCK, block_table, offset_grid, product_cycles
from armnn_neon.simd import instruction_set

_PASS_BYTES = 64 * 1024  # The weights that one tile of rows meets before the next tile does.
_SHORT_PASS_BYTES = 16 * 1024  # The same where rows are few enough to be read again for free.
_SLICED_BYTES = 256 * 1024  # A block beyond this size is cut into slices of a pass each.
_PREFETCH_BYTES = 64 * 1024  # Weights beyond this size are prefetched.
_PREFETCH_OUTPUT_BYTES = 512 * 1024  # And outputs beyond this one.
_WEIGHT_BYTES_PER_CYCLE = 16  # What the second-level cache delivers.


@dataclass(frozen=True)
class Inputs:
    """The left side of a product."""

    images: Buffer
    geometry: Geometry
    zero: int = 0
    """The stored value of padding."""
    shift: int = 0
    """What brings the stored values into the range of the product's input."""


@dataclass(frozen=True)
class Weights:
    """The right side of a product, in blocks of `tile.columns` of at least as many `columns`."""

    matrices: Buffer
    columns: int
    tile: Tile
    """One that can read them. Its height is chosen anew."""
    bias: Array | None = None
    offset: int = 0
    """What was taken from each weight."""
    strides: tuple[int, int] | None = None
    """Those of the depth and the columns, if the matrices are not packed."""
    pairs: Buffer | None = None
    """As in `Shares`."""


class Gemm:
    """One product, cut into tasks."""

    def __init__(self, plan: Plan, inputs: Inputs, weights: Weights, epilogue: Epilogue) -> None:
        self._plan, self._inputs, self._weights, self._epilogue = plan, inputs, weights, epilogue
        geometry = self._geometry = inputs.geometry
        self._is_one_row, self._has_few_rows = geometry.pixels == 1, may_have_few_rows(geometry)
        rows = 1 if self._is_one_row else rows_to_tile(geometry)
        tile = self._tile = with_best_height(weights.tile, rows)

        segments, columns = geometry.segments, weights.columns // geometry.groups
        self._blocks = geometry.groups * sizes.ceil_divide(columns, tile.columns)
        self._block_size = packing.block_size(tile, segments.count, segments.length)
        self._block_bytes = self._block_size * weights.matrices.dtype.itemsize
        joins_blocks = self._is_one_row and geometry.groups == 1
        self._side_by_side = blocks_side_by_side(tile, self._blocks) if joins_blocks else 1
        self._traffic = Traffic(
            input=geometry.vertical.padded * geometry.pitch * np.dtype(tile.product.input).itemsize,
            weights=self._blocks * self._block_bytes,
            output=geometry.pixels * weights.columns * epilogue.target.dtype.itemsize,
        )

        joined = replace(tile, columns=tile.columns * self._side_by_side)
        extents = geometry.pixels, columns, segments.length, segments.count
        each = sizes.computed(product_cycles, tile_costs(joined), *extents)
        multiplying = geometry.batch * geometry.groups * each
        self._cycles = sizes.maximum(multiplying, self._traffic.weights // _WEIGHT_BYTES_PER_CYCLE)
        joined_count = sizes.ceil_divide(self._blocks, self._side_by_side)
        self._parts = partition(plan, self._cycles, geometry, joined, joined_count, self._traffic)
        self._band_rows = self._parts.tallest * geometry.horizontal.outputs

    def add(self) -> None:
        """Add the step."""
        tile, few_rows = self._tile, self._has_few_rows
        if self._is_one_row:
            self._add(gemv, tile=tile, side_by_side=self._side_by_side)
            return
        tiles = (tile, *shortened(tile)) if few_rows else (tile,)
        if self._can_slice() and self._block_bytes > _SLICED_BYTES:
            self._add(
                sliced_gemm,
                lookahead=self._lookahead(),
                slice_length=self._slice_length(),
                waiting=Scratch(
                    tile.product.sum, (self._band_rows + tile.rows) * tile.padded_columns
                ),
                tiles=tiles,
            )
            return
        pass_bytes = _SHORT_PASS_BYTES if few_rows else _PASS_BYTES
        output_bytes = sizes.typical(self._geometry.batch * self._traffic.output)
        self._add(
            gemm,
            lookahead=self._lookahead(),
            blocks_at_once=sizes.maximum(1, pass_bytes // self._block_bytes),
            tiles=tiles,
            prefetch_output=output_bytes > _PREFETCH_OUTPUT_BYTES and not few_rows,
        )

    def add_skipping_zeros(self) -> None:
        """Add the step for one row of floats, about half of which are 0, and finite weights."""
        positions = Scratch(np.int64, self._geometry.channels)
        arguments = {"positions": positions, "tile": self._tile, "side_by_side": self._side_by_side}
        self._add(sparse_row, self._cycles // 2, **arguments)

    def _add(self, kernel: Kernel, cycles: int | None = None, /, **arguments: object) -> None:
        parts, batch = self._parts, self._geometry.batch
        shares = Shares(batch, parts.bands, parts.splits, parts.band_unit, self._weights.pairs)
        self._plan.add(
            kernel,
            batch * parts.bands * parts.splits,
            self._cycles if cycles is None else cycles,
            operands=Operands(shares, self._windows(), self._matrices(), self._epilogue),
            **arguments,
        )

    def _can_slice(self) -> bool:
        """Whether sums can wait in memory as they are, and more than one tile would gain by it."""
        tile = self._tile
        can_wait = not tile.wide and tile.product.columns == instruction_set().lanes
        has_bias = self._weights.bias is not None
        return can_wait and has_bias and rows_to_tile(self._geometry) > tile.rows

    def _slice_length(self) -> int:
        """Cuts a segment into equal slices of whole iterations, each no more than a pass."""
        segments, iteration = self._geometry.segments, self._tile.iteration
        count = sizes.ceil_divide(self._block_bytes, segments.count * _PASS_BYTES)
        return sizes.ceil_divide(segments.length, count * iteration) * iteration

    def _lookahead(self) -> Lookahead:
        if self._weights.strides:
            return Lookahead()
        dtype, nbytes = self._weights.matrices.dtype, sizes.typical(self._traffic.weights)
        usual_rows = 2 * self._tile.rows if self._has_few_rows else None
        return lookahead(self._tile, self._band_rows, dtype, nbytes, usual_rows)

    def _windows(self) -> Windows:
        geometry = self._geometry
        vertical, horizontal = geometry.vertical, geometry.horizontal
        return Windows(
            images=self._inputs.images,
            image_height=vertical.size,
            row_length=horizontal.size * geometry.channels,
            height=vertical.outputs,
            width=horizontal.outputs,
            stride=vertical.stride,
            before=vertical.before,
            span=vertical.span(1),
            pitch=geometry.pitch,
            step=horizontal.stride * geometry.channels,
            starts=None if horizontal.outputs == 1 else Scratch(np.int64, self._band_rows),
            staging=self._staging(),
        )

    def _staging(self) -> Staging | None:
        geometry, tile, shift = self._geometry, self._tile, self._inputs.shift
        dtype = np.dtype(tile.product.input)
        reads_beyond = (geometry.segments.length + tile.overlap) % tile.product.group != 0
        if not (geometry.is_padded or self._inputs.images.dtype != dtype or reads_beyond):
            return None
        window = Scratch(dtype, geometry.vertical.span(self._parts.tallest) * geometry.pitch)
        staging = Staging(window, np.array(shift).astype(dtype)[()] if shift else None)
        if not geometry.is_padded:
            return staging
        return staging._replace(
            fill=dtype.type(self._inputs.zero + shift),
            left=geometry.horizontal.before * geometry.channels,
            right=geometry.horizontal.after * geometry.channels,
        )

    def _matrices(self) -> Matrices:
        weights, geometry, tile = self._weights, self._geometry, self._tile
        if weights.strides:
            depth_stride, column_stride = weights.strides
            block_size, size = 0, geometry.channels * weights.columns
        else:
            depth_stride, column_stride = None, 0
            block_size, size = self._block_size, self._blocks * self._block_size
        layout = geometry.groups, geometry.channels, tile.columns, block_size, column_stride
        return Matrices(
            weights=weights.matrices,
            size=size,
            depth=self._depth()._replace(stride=depth_stride),
            columns=weights.columns,
            blocks=self._plan.table(block_table, BLOCK, weights.columns, *layout),
            block_count=self._blocks,
            block_size=block_size,
            bias=weights.bias,
            row_sums=self._row_sums() if weights.offset else None,
        )

    def _depth(self) -> Depth:
        segments, iteration = self._geometry.segments, self._tile.iteration
        length = sizes.ceil_divide(segments.length, iteration) * iteration
        if segments.count == 1:
            return Depth(length, count=1, may_be_empty=sizes.is_open(length))
        offsets = self._plan.table(offset_grid, np.int64, *segments.down, *segments.across)
        return Depth(length, offsets, segments.count)

    def _row_sums(self) -> RowSums:
        segments = self._geometry.segments
        ones = np.ones((1, segments.count, segments.length), np.int8)
        packed = packing.pack(ones, np.array([0]), replace(self._tile, columns=1), ones.dtype)
        memory = Scratch(np.int32, self._band_rows + self._tile.rows)
        return RowSums(np.int32(self._weights.offset), Buffer(packed, ones.dtype), memory)


def lookahead(
    tile: Tile, rows: int, dtype: np.dtype[np.generic], nbytes: int, usual_rows: int | None = None
) -> Lookahead:
    """How to fetch the next weights evenly while `rows` rows use the present ones.

    With fewer rows than usual, only the start of them is fetched.
    """
    usual_tiles = sizes.ceil_divide(usual_rows or sizes.typical(rows), tile.rows)
    if usual_tiles == 1 or nbytes <= _PREFETCH_BYTES:
        return Lookahead()
    iteration_bytes = tile.iteration * tile.padded_columns * dtype.itemsize
    lines = sizes.ceil_divide(iteration_bytes, 64 * usual_tiles)
    stride = sizes.ceil_divide(iteration_bytes, lines * sizes.ceil_divide(rows, tile.rows))
    return Lookahead((sizes.minimum(stride, 64),) * lines)
