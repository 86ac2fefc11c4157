"""The matrix products behind convolutions, fully connected layers and batched products.

A row of the left matrix is never gathered. It is a few segments of the input, at the same offsets
from each row's start: for a convolution, the rows of a window.

Where the columns do not divide into blocks, the last block overlaps the one before. Where the rows
do not divide into tiles, the last tile repeats the last row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Epilogue, prefetch_tile, store_tile
from armnn_neon.kernels.gemm import (
    Block,
    Depth,
    Lookahead,
    Sums,
    Tile,
    multiply,
    multiply_blocks,
    store_sums,
)
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.staging import Staging, stage
from armnn_neon.simd import (
    Pointer,
    Value,
    at_most,
    branch,
    constant,
    lane_numbers,
    loop,
    select_pointer,
)


class Shares(NamedTuple):
    """A task is one of `bands` of one of `images`, times one of `splits` of the blocks."""

    images: Any
    bands: Any
    splits: Any
    band_unit: Any
    """Bands start at multiples of so many output rows."""
    pairs: Any = None
    """A `PAIR` for each image. Without them it has the input image of its number, and matrix 0."""


class Windows(NamedTuple):
    """The left side: `height` by `width` windows on each image. Lengths count elements."""

    images: Any
    image_height: Any
    row_length: Any
    height: Any
    width: Any
    stride: Any
    before: Any
    span: Any
    """The rows from a window's first to its last."""
    pitch: Any
    """The length of a row with its padding."""
    step: Any
    """From one window to the next in a row."""
    starts: Any
    """Memory for where each window of a task starts, unless `width` is always 1."""
    staging: Staging | None


class RowSums(NamedTuple):
    """Makes up for `factor`, which was taken from every weight to make it fit a byte."""

    factor: Any
    ones: Any
    """One packed register of columns of ones."""
    memory: Any


class Matrices(NamedTuple):
    """The right side: matrices of `size` elements, each in `block_count` blocks."""

    weights: Any
    size: Any
    depth: Depth
    columns: Any
    blocks: Any
    block_count: Any
    block_size: Any
    bias: Any
    row_sums: RowSums | None


class Operands(NamedTuple):
    """What every product's kernel is given."""

    shares: Shares
    left: Windows
    right: Matrices
    epilogue: Epilogue


class Task:
    """Finds one task's rows and blocks, and gets the rows ready to be multiplied."""

    def __init__(self, index: Value, operands: Operands, tile: Tile, block_unit: int = 1) -> None:
        shares, left, right, _ = self._operands = operands
        band, index = index % shares.bands, index // shares.bands
        image, split = index % shares.images, index // shares.images
        top, bottom = _share(left.height, shares.band_unit, band, shares.bands)
        self.first_block, self.end_block = _share(
            right.block_count, block_unit, split, shares.splits
        )
        self.rows = (bottom - top) * left.width
        self._first_row = (image * left.height + top) * left.width
        self._weights: Pointer = right.weights
        if shares.pairs is not None:
            pair = (shares.pairs + image).record()
            image, self._weights = pair.image, right.weights + pair.matrix * right.size
        self._source = _band(left, image, top, bottom - top)
        if left.starts is not None:
            _list_starts(left, bottom - top)
        if right.row_sums is not None:
            self._sum_rows(replace(tile, columns=1), right.row_sums)

    def block(self, number: Value) -> SimpleNamespace:
        """The fields of a `BLOCK`, with its `weights` and `bias` as pointers."""
        right = self._operands.right
        block: SimpleNamespace = (right.blocks + number).record()
        block.weights = self._weights + block.weights
        block.bias = None if right.bias is None else right.bias + block.column
        return block

    def blocks(self, count: int) -> Iterator[list[SimpleNamespace]]:
        """Loop over the blocks, `count` at a time. The last may be repeated.

        They lie far apart, because main memory delivers twice as much to several streams as to one.
        """
        each = (self.end_block - self.first_block + (count - 1)) // count
        for first in loop(self.first_block + each, start=self.first_block, nonempty=True):
            yield [self.block(at_most(first + i * each, self.end_block - 1)) for i in range(count)]

    def tiles(self, tiles: Sequence[Tile]) -> Iterator[tuple[Tile, Value]]:
        """Loop over tiles and their first rows.

        If there is a second, shorter tile, it replaces the first as often as that still covers the
        rows with as many tiles: with 6 and 4, 13 rows are 6 + 4 + 4.
        """
        tall, short = tiles[0], tiles[-1]
        switch = self.rows
        if short is not tall:
            count = (self.rows + (tall.rows - 1)) // tall.rows
            shortened = (count * tall.rows - self.rows) // (tall.rows - short.rows)
            switch = (count - at_most(shortened, count)) * tall.rows
        for row in loop(switch, step=tall.rows, nonempty=short is tall):
            yield tall, row
        if short is not tall:
            for row in loop(self.rows, start=switch, step=short.rows):
                yield short, row

    def inputs(self, row: Value, count: int) -> list[Pointer]:
        """Where `count` rows start."""
        left = self._operands.left
        rows = [row, *(at_most(row + i, self.rows - 1) for i in range(1, count))]
        if left.starts is None:
            return [self._source + x * (left.stride * left.pitch) for x in rows]
        return [self._source + left.starts[x] for x in rows]

    def prefetch(self, tile: Tile, row: Value, column: Value) -> None:
        """Start to fetch what `finish` will touch."""
        columns = self._operands.right.columns
        first = (self._first_row + row) * columns + column
        prefetch_tile(self._operands.epilogue, first, columns, tile.rows, tile.columns)

    def finish(self, sums: Sums, row: Value, column: Value) -> None:
        """Store the outputs of a tile."""
        right = self._operands.right
        if right.row_sums is not None:
            totals = right.row_sums.memory
            rows = [at_most(row + i, self.rows - 1) for i in range(len(sums))]
            sums = [[x + totals[i] for x in values] for i, values in zip(rows, sums)]
        first, last = ((self._first_row + x) * right.columns for x in (row, self.rows - 1))
        store_tile(self._operands.epilogue, sums, first, right.columns, column, last)

    def _sum_rows(self, tile: Tile, row_sums: RowSums) -> None:
        depth = self._operands.right.depth
        for _, row in self.tiles([tile]):
            inputs = self.inputs(row, tile.rows)
            sums = multiply(tile, inputs, constant(0), depth, row_sums.ones, None)
            for i, (total,) in enumerate(sums):
                row_sums.memory[row + i] = total * row_sums.factor


def _share(count: Value, unit: Value | int, part: Value, parts: Value) -> tuple[Value, Value]:
    """One of nearly equal ranges of `count` items, which start at multiples of `unit`."""
    units = (count + (unit - 1)) // unit
    return units * part // parts * unit, at_most(units * (part + 1) // parts * unit, count)


def _band(left: Windows, image: Value, top: Value, height: Value) -> Pointer:
    """The input rows, `left.pitch` apart, for `height` rows of windows from `top` on."""
    source: Pointer = left.images + image * left.image_height * left.row_length
    first = top * left.stride - left.before
    if left.staging is None:
        return source + first * left.row_length
    count = (height - 1) * left.stride + left.span
    stage(left.staging, source, left.image_height, left.row_length, first, count)
    window: Pointer = left.staging.window
    return window


def _list_starts(left: Windows, height: Value) -> None:
    """Each row may write a few too many, which the next overwrites."""
    steps = lane_numbers(4).to(np.int64) * left.step
    for y in loop(height, nonempty=True):
        for x in loop(left.width, step=steps.lanes, nonempty=True):
            start = y * left.stride * left.pitch + x * left.step
            (left.starts + y * left.width + x).store(steps + start)


@exact_kernel
def gemm(
    index: Value,
    operands: Operands,
    lookahead: Lookahead,
    blocks_at_once: Value,
    *,
    tiles: Sequence[Tile],
    prefetch_output: bool,
) -> None:
    """Take all the rows through `blocks_at_once` blocks, which stay in the cache, then go on."""
    task, right = Task(index, operands, tiles[0]), operands.right
    for first in loop(task.end_block, start=task.first_block, step=blocks_at_once, nonempty=True):
        end = at_most(first + blocks_at_once, task.end_block)
        ahead = lookahead.start(task.block(end - 1).weights + right.block_size)
        for tile, row in task.tiles(tiles):
            inputs = task.inputs(row, tile.rows)
            for number in loop(end, start=first, nonempty=True):
                block = task.block(number)
                if prefetch_output:
                    task.prefetch(tile, row, block.column)
                bias = None if block.bias is None else [block.bias] * tile.rows
                sums = multiply(tile, inputs, block.source, right.depth, block.weights, bias, ahead)
                task.finish(sums, row, block.column)


@exact_kernel
def sliced_gemm(
    index: Value,
    operands: Operands,
    lookahead: Lookahead,
    slice_length: Value,
    waiting: Pointer,
    *,
    tiles: Sequence[Tile],
) -> None:
    """For blocks that outgrow the cache: take all the rows through one slice of a block at a time.

    A slice is part of one segment. Between slices, the sums lie in `waiting`. There must be a bias.
    """
    task, depth = Task(index, operands, tiles[0]), operands.right.depth
    width, whole = tiles[0].padded_columns, depth.count * depth.length
    for number in loop(task.end_block, start=task.first_block, nonempty=True):
        block = task.block(number)
        for done, offset, length in _slices(depth, slice_length):
            weights = block.weights + done * width
            ahead = lookahead.start(weights + length * width)
            for tile, row in task.tiles(tiles):
                kept = [waiting + (row + i) * width for i in range(tile.rows)]
                initial = [select_pointer(done > 0, x, block.bias) for x in kept]
                inputs, start = task.inputs(row, tile.rows), block.source + offset
                sums = multiply(tile, inputs, start, Depth(length), weights, initial, ahead)
                for is_last in branch(whole.equals(done + length)):
                    if is_last:
                        task.finish(sums, row, block.column)
                    else:
                        store_sums(sums, kept)


def _slices(depth: Depth, most: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Loop over slices: the elements before one, its offset in a row, and its length."""
    for segment in loop(depth.count, nonempty=True):
        offset = 0 if depth.segments is None else depth.segments[segment]
        for start in loop(depth.length, step=most, nonempty=True):
            length = at_most(depth.length - start, most)
            yield segment * depth.length + start, start + offset, length


@exact_kernel
def gemv(index: Value, operands: Operands, *, tile: Tile, side_by_side: int) -> None:
    """One row. It meets several blocks of one group at once, to have sums enough in flight."""
    task, row = Task(index, operands, tile, side_by_side), constant(0)
    inputs = task.inputs(row, 1)
    for blocks in task.blocks(side_by_side):
        factors = [Block(x.weights, None if x.bias is None else [x.bias]) for x in blocks]
        results = multiply_blocks(tile, inputs, blocks[0].source, operands.right.depth, factors)
        for block, sums in zip(blocks, results):
            task.finish(sums, row, block.column)
