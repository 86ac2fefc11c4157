"""The step of a matrix product, for convolutions and matrix layers alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_core.backend import Array, sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.arguments import Known, Listed, Tiered
from armnn_neon.kernels.buffers import NOTHING, Buffer, Scratch
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import Depth, Lookahead, Tile
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.kernels.products import (
    Matrices,
    Operands,
    RowSums,
    Shares,
    Slices,
    Windows,
    gemm,
    gemv,
    sum_rows,
)
from armnn_neon.kernels.sparse_row import sparse_row
from armnn_neon.kernels.staging import Staging, stage
from armnn_neon.kernels.tiles import (
    MOST_ROWS,
    general_kernel_slices,
    general_side_by_side,
    general_tile,
)
from armnn_neon.lowering import packing
from armnn_neon.lowering.epilogues import tiered_epilogue
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.partition import Traffic, partition
from armnn_neon.lowering.rows import may_have_few_rows, rows_to_tile
from armnn_neon.lowering.tiles import (
    blocks_side_by_side,
    shortened,
    tile_costs,
    with_best_height,
)
from armnn_neon.runtime.formulas.products import block_table, offset_grid, product_cycles
from armnn_neon.runtime.records import BLOCK, PAIR
from armnn_neon.simd import FLOAT_PRODUCT, instruction_set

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
        self._divide()
        self._band_rows = self._parts.tallest * geometry.horizontal.outputs
        self._general = general_tile(tile.product, tile.vectors, wide=tile.wide)
        if weights.strides and tile.columns == 1:  # What lies beside that column may not be read.
            self._general = replace(self._general, columns=1)

    @property
    def _read_as(self) -> np.dtype[Any]:
        """The dtype of the rows that the kernel reads."""
        return np.dtype(self._tile.product.input)

    def _divide(self) -> None:
        """Estimate the cycles, and cut the product into parts."""
        plan, geometry, segments = self._plan, self._geometry, self._geometry.segments
        joined = replace(self._tile, columns=self._tile.columns * self._side_by_side)
        columns = self._weights.columns // geometry.groups
        extents = geometry.pixels, columns, segments.length, segments.count
        each = sizes.computed(product_cycles, tile_costs(joined), *extents)
        multiplying = geometry.batch * geometry.groups * each
        self._cycles = sizes.maximum(multiplying, self._traffic.weights // _WEIGHT_BYTES_PER_CYCLE)
        joined_count = sizes.ceil_divide(self._blocks, self._side_by_side)
        self._parts = partition(plan, self._cycles, geometry, joined, joined_count, self._traffic)

    def add(self) -> None:
        """Add the step."""
        tile, few_rows = self._tile, self._has_few_rows
        if self._is_one_row:
            self._add(gemv, **self._one_row())
            return
        slices = None
        if self._can_slice() and self._block_bytes > _SLICED_BYTES:
            waiting = Scratch(tile.product.sum, (self._band_rows + MOST_ROWS) * tile.padded_columns)
            slices = Slices(self._slice_length(), waiting)
        pass_bytes = _SHORT_PASS_BYTES if few_rows else _PASS_BYTES
        output_bytes = sizes.typical(self._geometry.batch * self._traffic.output)
        self._add(
            gemm,
            lookahead=self._lookahead(),
            blocks_at_once=sizes.maximum(1, pass_bytes // self._block_bytes),
            slices=Tiered(slices if general_kernel_slices(tile) else None, slices),
            tiles=Tiered((self._general,), (tile, *shortened(tile)) if few_rows else (tile,)),
            prefetch_output=Tiered(False, output_bytes > _PREFETCH_OUTPUT_BYTES and not few_rows),
        )

    def _one_row(self) -> dict[str, Tiered]:
        general = general_side_by_side(self._tile) if self._side_by_side > 1 else 1
        return {
            "tile": Tiered(replace(self._general, rows=1), self._tile),
            "side_by_side": Tiered(general, self._side_by_side),
        }

    def add_skipping_zeros(self) -> None:
        """Add the step for one row of floats, about half of which are 0, and finite weights."""
        positions = Scratch(np.int64, self._geometry.channels)
        self._add(sparse_row, self._cycles // 2, positions=positions, **self._one_row())

    def _add(self, kernel: Kernel, cycles: int | None = None, /, **arguments: object) -> None:
        parts, batch = self._parts, self._geometry.batch
        pairs, starts = self._weights.pairs, Scratch(np.int64, self._band_rows)
        units = parts.band_unit, Known(self._side_by_side)
        paired = pairs or NOTHING.view(PAIR), Known(pairs is not None)
        shares = Shares(batch, parts.bands, parts.splits, *units, *paired)
        epilogue = tiered_epilogue(self._epilogue, self._tile.columns)
        self._plan.add(
            kernel,
            batch * parts.bands * parts.splits,
            self._cycles if cycles is None else cycles,
            operands=Operands(shares, self._windows(starts), self._matrices(starts), epilogue),
            **arguments,
        )

    def _can_slice(self) -> bool:
        """Whether sums can wait in memory as they are, and more than one tile would gain by it."""
        tile = self._tile
        can_wait = not tile.wide and tile.product.columns == instruction_set().lanes
        is_packed = self._weights.strides is None
        return can_wait and is_packed and rows_to_tile(self._geometry) > tile.rows

    def _slice_length(self) -> int:
        """Cuts a segment into equal slices of whole iterations, each no more than a pass."""
        segments, iteration = self._geometry.segments, self._tile.iteration
        count = sizes.ceil_divide(self._block_bytes, segments.count * _PASS_BYTES)
        return sizes.ceil_divide(segments.length, count * iteration) * iteration

    def _lookahead(self) -> Tiered:
        dtype = self._weights.matrices.dtype
        nbytes = 0 if self._weights.strides else sizes.typical(self._traffic.weights)
        usual_rows = 2 * self._tile.rows if self._has_few_rows else None
        return lookahead(self._tile, self._band_rows, dtype, nbytes, usual_rows)

    def _windows(self, starts: Scratch) -> Windows:
        geometry, dtype = self._geometry, self._read_as
        reads_beyond = (geometry.segments.length + self._tile.overlap) % self._tile.product.group
        is_staged = geometry.is_padded or self._inputs.images.dtype != dtype or reads_beyond != 0
        size = geometry.vertical.span(self._parts.tallest) * geometry.pitch if is_staged else 0
        window = Scratch(dtype, size)
        vertical, horizontal = geometry.vertical, geometry.horizontal
        return Windows(
            images=self._inputs.images.view(dtype),
            image_height=vertical.size,
            row_length=horizontal.size * geometry.channels,
            height=vertical.outputs,
            width=horizontal.outputs,
            stride=vertical.stride,
            before=vertical.before,
            span=vertical.span(1),
            pitch=geometry.pitch,
            step=horizontal.stride * geometry.channels,
            starts=starts,
            stage=self._stage(window) if is_staged else Listed(),
            window=window,
        )

    def _stage(self, window: Scratch) -> Listed:
        geometry, images, shift = self._geometry, self._inputs.images, self._inputs.shift
        dtype, horizontal = np.dtype(window.dtype), geometry.horizontal
        margins = horizontal.before * geometry.channels, horizontal.after * geometry.channels
        added = None if images.dtype.kind == "f" else np.array(shift).astype(dtype)[()]
        return stage.subroutine(
            staging=Staging(window, added, dtype.type(self._inputs.zero + shift), *margins),
            images=images.view(dtype) if images.dtype.itemsize == dtype.itemsize else images,
            height=geometry.vertical.size,
            row_length=horizontal.size * geometry.channels,
        )

    def _matrices(self, starts: Scratch) -> Matrices:
        weights, geometry, tile = self._weights, self._geometry, self._tile
        if weights.strides:
            depth_stride, column_stride = weights.strides
            block_size, size = 0, geometry.channels * weights.columns
        else:
            depth_stride, column_stride = None, 0
            block_size, size = self._block_size, self._blocks * self._block_size
        segments = geometry.segments
        length = sizes.ceil_divide(segments.length, tile.iteration) * tile.iteration
        offsets = self._plan.table(offset_grid, np.int64, *segments.down, *segments.across)
        general = special = Depth(length, offsets, segments.count, depth_stride, may_be_empty=True)
        if tile.product == FLOAT_PRODUCT:
            general = general._replace(
                stride=depth_stride if weights.strides else tile.padded_columns
            )
        elif tile.product.input == "float32":
            general = general._replace(overlap=tile.overlap)
        special = special._replace(
            segments=offsets if segments.count > 1 else None, may_be_empty=sizes.is_open(length)
        )
        sums = np.dtype("float64" if tile.wide else tile.product.sum)
        layout = geometry.groups, geometry.channels, tile.columns, block_size, column_stride
        return Matrices(
            weights=weights.matrices,
            size=size,
            depth=Tiered(general, special),
            columns=weights.columns,
            blocks=self._plan.table(block_table, BLOCK, weights.columns, *layout),
            block_count=self._blocks,
            block_size=block_size,
            bias=NOTHING.view(sums) if weights.bias is None else weights.bias,
            bias_step=Known(int(weights.bias is not None)),
            row_sums=self._row_sums(starts, general) if sums == np.int32 else None,
        )

    def _row_sums(self, starts: Scratch, depth: Depth) -> RowSums:
        if not (offset := self._weights.offset):
            return RowSums(Known(False), Listed(), Scratch(np.int32, 0))
        segments, tile = self._geometry.segments, general_tile(self._tile.product, 1)
        ones = np.ones((1, segments.count, segments.length), np.int8)
        packed = packing.pack(ones, np.array([0]), replace(tile, columns=1), ones.dtype)
        memory = Scratch(np.int32, self._band_rows + MOST_ROWS)
        compute = sum_rows.subroutine(
            starts=starts,
            depth=depth,
            ones=Buffer(packed, ones.dtype),
            factor=np.int32(offset),
            memory=memory,
            tile=tile,
        )
        return RowSums(Known(True), compute, memory)


def lookahead(
    tile: Tile, rows: int, dtype: np.dtype[np.generic], nbytes: int, usual_rows: int | None = None
) -> Tiered:
    """How to fetch the next weights evenly while `rows` rows use the present ones.

    With fewer rows than usual, only the start of them is fetched.
    """
    usual_tiles = sizes.ceil_divide(usual_rows or sizes.typical(rows), tile.rows)
    if usual_tiles == 1 or nbytes <= _PREFETCH_BYTES:
        return Tiered(Lookahead((0,)), Lookahead())
    iteration_bytes = tile.iteration * tile.padded_columns * dtype.itemsize
    lines = sizes.ceil_divide(iteration_bytes, 64 * usual_tiles)
    stride = sizes.ceil_divide(iteration_bytes, lines * sizes.ceil_divide(rows, tile.rows))
    stride = sizes.minimum(stride, 64)
    # A general kernel prefetches once in each of its own iterations.
    general = sizes.minimum(stride * lines * tile.product.steps_per_load // tile.unroll, 64)
    return Tiered(Lookahead((general,)), Lookahead((stride,) * lines))
