"""The step of a matrix product, for convolutions and matrix layers alike."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_core.backend import Array
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.gemm import BLOCK, TASK, Depth, Lookahead, RowSums, Slices, Tile, gemm
from armnn_neon.kernels.staging import Staging
from armnn_neon.lowering import packing
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.packing import Arithmetic
from armnn_neon.lowering.partition import Range, Traffic, partition
from armnn_neon.lowering.tiles import choose_tile, gemm_cycles
from armnn_neon.native.memory import Buffer, Scratch
from armnn_neon.native.plan import Plan
from armnn_neon.simd import instruction_set, lanes_within

_PASS_BYTES = 64 * 1024  # The weights that one tile of rows meets before the next tile does.
_SLICED_BYTES = 256 * 1024  # A block beyond this size is cut into slices of a pass each.
_PREFETCH_BYTES = 64 * 1024  # Weights beyond this size are prefetched.
_PREFETCH_OUTPUT_BYTES = 512 * 1024  # And outputs beyond this one.


@dataclass(frozen=True)
class Weights:
    """The packed right side of a product."""

    packed: Buffer
    bias: Array | None
    matrices: Sequence[tuple[int, int]] | None = None
    """For each output image, which input image and which matrix. By default, its own and 0."""


class Gemm:
    """The layout of one product: images of `geometry` times weights of `columns` columns."""

    def __init__(self, plan: Plan, geometry: Geometry, columns: int, arithmetic: Arithmetic):
        self._plan, self._geometry = plan, geometry
        self._columns, self._arithmetic = columns, arithmetic
        self._pitch = geometry.horizontal.padded * geometry.channels
        self.segments, self.length = self._find_segments()
        group_columns = columns // geometry.groups
        pixels = geometry.vertical.outputs * geometry.horizontal.outputs
        sizes = pixels, group_columns, self.length, len(self.segments)
        tile = choose_tile(arithmetic.products, *sizes)
        self.tile: Tile = (
            Tile(tile.product, tile.rows, tile.columns, wide=True) if arithmetic.wide else tile
        )
        starts = packing.block_starts(group_columns, tile.columns)
        groups = np.repeat(np.arange(geometry.groups), len(starts))
        self.blocks = np.zeros(len(groups), BLOCK)
        self.blocks["column"] = groups * group_columns + np.tile(starts, geometry.groups)
        self.blocks["source"] = groups * (geometry.channels // geometry.groups)
        padded_length = self.length + -self.length % tile.product.group
        self.block_size = len(self.segments) * padded_length * tile.padded_columns
        image_cycles = geometry.groups * gemm_cycles(tile, *sizes)
        weight_bytes = self.block_size * len(self.blocks) * np.dtype(tile.product.weight).itemsize
        self.cycles = max(geometry.batch * image_cycles, weight_bytes / 16)

    def _find_segments(self) -> tuple[Array, int]:
        """The offsets of the runs of consecutive elements in a window, and their length."""
        geometry = self._geometry
        vertical, horizontal = geometry.vertical, geometry.horizontal
        length = geometry.channels // geometry.groups
        offsets = np.add.outer(
            np.arange(vertical.taps) * vertical.dilation * self._pitch,
            np.arange(horizontal.taps) * horizontal.dilation * geometry.channels,
        )
        for axis in 1, 0:
            if (np.diff(offsets, axis=axis) != length).any():
                break
            length *= offsets.shape[axis]
            offsets = offsets.take([0], axis=axis)
        return offsets.ravel(), length

    def add(self, source: Buffer, zero: int, weights: Weights, epilogue: Epilogue) -> None:
        """Add the step. `zero` is the stored value of the input's padding."""
        geometry, product = self._geometry, self.tile.product
        vertical, horizontal = geometry.vertical, geometry.horizontal
        reads_beyond = (self.length + self.tile.overlap) % product.group
        staged = geometry.is_padded or source.dtype != product.input or reads_beyond
        dtype = weights.packed.dtype
        block_bytes = self.block_size * dtype.itemsize
        traffic = Traffic(
            input=vertical.padded * self._pitch * np.dtype(product.input).itemsize,
            weights=block_bytes * len(self.blocks),
            output=vertical.outputs
            * horizontal.outputs
            * self._columns
            * epilogue.target.dtype.itemsize,
        )
        bands, block_ranges = partition(
            self._plan, self.cycles, geometry, self.tile, len(self.blocks), traffic
        )
        tasks = self._tasks(bands, block_ranges, weights)
        tallest = max(end - first for first, end in bands)
        staging = self._staging(zero, vertical.span(tallest)) if staged else None
        row_offsets = np.add.outer(
            np.arange(tallest) * vertical.stride * self._pitch,
            np.arange(horizontal.outputs) * horizontal.stride * geometry.channels,
        )
        slice_count = -(-block_bytes // _PASS_BYTES) if block_bytes > _SLICED_BYTES else 1
        can_slice = (
            weights.bias is not None
            and not self.tile.wide
            and product.columns == instruction_set().lanes
            and row_offsets.size > self.tile.rows
        )
        depth, slices = self._depth(slice_count if can_slice else 1, row_offsets.size)
        widest = 4 * instruction_set().lanes // np.dtype(product.input).itemsize
        self._plan.add(
            gemm,
            len(tasks),
            self.cycles,
            tasks=tasks,
            source=source,
            staging=staging,
            row_offsets=row_offsets,
            depth=depth,
            slices=slices,
            weights=weights.packed,
            lookahead=lookahead(self.tile, int(tasks["rows"].max()), dtype, traffic.weights),
            row_sums=self._row_sums(row_offsets.size),
            bias=weights.bias,
            blocks=self.blocks,
            block_size=self.block_size,
            blocks_at_once=max(1, _PASS_BYTES // block_bytes),
            columns=self._columns,
            epilogue=epilogue,
            tile=self.tile,
            prefetch_output=geometry.batch * traffic.output > _PREFETCH_OUTPUT_BYTES,
            staging_lanes=lanes_within(int(tasks["run"].min()), widest) if staged else 0,
        )

    def _depth(self, wanted: int, rows: int) -> tuple[Depth, Slices | None]:
        """The segments, in at least `wanted` slices if they can be cut into not many more."""
        tile, segments = self.tile, self.segments
        turn = tile.product.group * tile.unroll
        turns = -(-self.length // turn)
        for count in range(wanted, 4 * wanted) if wanted > 1 else ():
            pieces = count // math.gcd(count, len(segments))
            if turns % pieces == 0:
                length = turns // pieces * turn
                offsets = np.add.outer(segments, np.arange(pieces) * length).ravel()
                memory = Scratch(tile.product.sum, (rows + tile.rows) * tile.padded_columns)
                slices = Slices(count, self.block_size // count, memory)
                return Depth(length, offsets, len(offsets) // count), slices
        if len(segments) == 1:
            return Depth(turns * turn), None
        return Depth(turns * turn, segments, len(segments)), None

    def _row_sums(self, rows: int) -> RowSums | None:
        if not (factor := self._arithmetic.weight_offset):
            return None
        ones = np.ones((1, len(self.segments), self.length), np.int8)
        packed = packing.pack(ones, np.array([0]), replace(self.tile, columns=1), ones.dtype)
        return RowSums(np.int32(factor), Buffer(packed, ones.dtype), Scratch(np.int32, rows))

    def _staging(self, zero: int, rows: int) -> Staging:
        geometry, shift = self._geometry, self._arithmetic.shift
        dtype = np.dtype(self.tile.product.input)
        window = Scratch(dtype, rows * self._pitch)
        staging = Staging(window, np.array(shift).astype(dtype)[()] if shift else None)
        if not geometry.is_padded:
            return staging
        return staging._replace(
            fill=dtype.type(zero + shift),
            left=geometry.horizontal.before * geometry.channels,
            right=geometry.horizontal.after * geometry.channels,
        )

    def _tasks(self, bands: list[Range], block_ranges: list[Range], weights: Weights) -> Array:
        geometry = self._geometry
        vertical, width = geometry.vertical, geometry.horizontal.outputs
        row_length = geometry.horizontal.size * geometry.channels
        matrices = weights.matrices or [(image, 0) for image in range(geometry.batch)]
        tasks = []
        for blocks, (output, (image, matrix)), (first, end) in itertools.product(
            block_ranges, enumerate(matrices), bands
        ):
            top, span = first * vertical.stride - vertical.before, vertical.span(end - first)
            above = min(max(-top, 0), span)
            inside = max(0, min(top + span, vertical.size) - max(top, 0))
            runs = (inside, row_length)
            if inside and self._pitch == row_length:
                runs = (1, inside * row_length)
            source = (image * vertical.size + max(top, 0)) * row_length
            target = (output * vertical.outputs + first) * width * self._columns
            packed = matrix * len(self.blocks) * self.block_size
            window = (above * self._pitch, *runs, (span - above - inside) * self._pitch)
            tasks.append((source, target, (end - first) * width, packed, *blocks, *window))
        return np.array(tasks, TASK)


def lookahead(tile: Tile, rows: int, dtype: np.dtype[np.generic], nbytes: int) -> Lookahead:
    """How to fetch the next weights evenly while `rows` rows use the present ones."""
    tiles = -(-rows // tile.rows)
    if tiles == 1 or nbytes <= _PREFETCH_BYTES:
        return Lookahead()
    turn = tile.unroll * tile.padded_columns * tile.product.group * dtype.itemsize
    lines = -(-turn // (64 * tiles))
    return Lookahead((-(-turn // (lines * tiles)),) * lines)
