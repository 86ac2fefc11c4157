"""The matrix products behind convolutions, fully connected layers and batched products.

A row of the left matrix is never gathered. It is a few segments of the input, at the same offsets
from each row's start: for a convolution, the rows of a window.

Where the columns do not divide into blocks, the last block overlaps the one before. Where the rows
do not divide into tiles, the last tile repeats the last row.
"""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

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
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    lane_numbers,
    loop,
    select,
    select_pointer,
    when,
)


class Shares(NamedTuple):
    """A task is one of `bands` of one of `images`, times one of `splits` of the blocks."""

    images: Any
    bands: Any
    splits: Any
    band_unit: Any
    """Bands start at multiples of so many output rows."""
    block_unit: Any
    """And splits at multiples of so many blocks."""
    pairs: Any
    is_paired: Any
    """Whether each image has a `PAIR`, or else the input image of its number and matrix 0."""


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
    """Memory for where each window of a task starts."""
    stage: Any
    """The subroutine that copies a task's rows to `window`, unless they are read as they lie."""
    window: Any


class RowSums(NamedTuple):
    """Makes up for a number that was taken from every weight to make it fit a byte."""

    applies: Any
    compute: Any
    """The subroutine that writes, to `memory`, what each row lacks."""
    memory: Any


class Matrices(NamedTuple):
    """The right side: matrices of `size` elements, each in `block_count` blocks."""

    weights: Any
    size: Any
    depth: Any
    columns: Any
    blocks: Any
    block_count: Any
    block_size: Any
    bias: Any
    bias_step: Any
    """1, or 0 if every block has the same bias."""
    row_sums: RowSums | None


class Operands(NamedTuple):
    """What every product's kernel is given."""

    shares: Shares
    left: Windows
    right: Matrices
    epilogue: Any


class Task:
    """Finds one task's rows and blocks, and gets the rows ready to be multiplied."""

    def __init__(self, index: Value, operands: Operands) -> None:
        shares, left, right, _ = self._operands = operands
        band, index = index % shares.bands, index // shares.bands
        image, split = index % shares.images, index // shares.images
        top, bottom = _share(left.height, shares.band_unit, band, shares.bands)
        self.first_block, self.end_block = _share(
            right.block_count, shares.block_unit, split, shares.splits
        )
        self.rows = (bottom - top) * left.width
        self._first_row = (image * left.height + top) * left.width
        source, weights = Variable(image), Variable(right.weights)
        with when(shares.is_paired):
            pair = (shares.pairs + image).record()
            source.value, weights.value = pair.image, right.weights + pair.matrix * right.size
        self._weights: Pointer = weights.value
        self._source = _band(left, source.value, top, bottom - top)
        _list_starts(left, bottom - top)
        if right.row_sums is not None:
            right.row_sums.compute.call(self._source.address, self.rows)

    def block(self, number: Value) -> SimpleNamespace:
        """The fields of a `BLOCK`, with its `weights` and `bias` as pointers."""
        right = self._operands.right
        block: SimpleNamespace = (right.blocks + number).record()
        block.weights = self._weights + block.weights
        block.bias = right.bias + block.column * right.bias_step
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
        return _inputs(self._source, self._operands.left.starts, row, count, self.rows)

    def prefetch(self, tile: Tile, row: Value, column: Value) -> None:
        """Start to fetch what `finish` will touch."""
        columns = self._operands.right.columns
        first = (self._first_row + row) * columns + column
        self._operands.epilogue.prefetch(first, columns, tile.rows, tile.columns)

    def finish(self, sums: Sums, row: Value, column: Value) -> None:
        """Store the outputs of a tile."""
        right = self._operands.right
        if right.row_sums is not None:
            held = [list(map(Variable, values)) for values in sums]
            with when(right.row_sums.applies):
                for i, totals in enumerate(held):
                    lacking = right.row_sums.memory[at_most(row + i, self.rows - 1)]
                    for total in totals:
                        total.value += lacking
            sums = [[total.value for total in totals] for totals in held]
        first, last = ((self._first_row + x) * right.columns for x in (row, self.rows - 1))
        self._operands.epilogue.store(sums, first, right.columns, column, last)


def _inputs(source: Pointer, starts: Pointer, row: Value, count: int, rows: Value) -> list[Pointer]:
    return [source + starts[at_most(row + i, rows - 1) if i else row] for i in range(count)]


@exact_kernel
def sum_rows(
    given: Value,
    starts: Pointer,
    depth: Depth,
    ones: Pointer,
    factor: Value,
    memory: Pointer,
    *,
    tile: Tile,
) -> None:
    """A subroutine that is given a task's source and rows. `ones` are one packed register."""
    words = Pointer.at(given, np.int64)
    source, rows = Pointer.at(words[0], tile.product.input), words[1]
    for row in loop(rows, step=tile.rows, nonempty=True):
        inputs = _inputs(source, starts, row, tile.rows, rows)
        for i, (total,) in enumerate(multiply(tile, inputs, constant(0), depth, ones, None)):
            memory[row + i] = total[0] * factor


def _share(count: Value, unit: Value | int, part: Value, parts: Value) -> tuple[Value, Value]:
    """One of nearly equal ranges of `count` items, which start at multiples of `unit`."""
    units = (count + (unit - 1)) // unit
    return units * part // parts * unit, at_most(units * (part + 1) // parts * unit, count)


def _band(left: Windows, image: Value, top: Value, height: Value) -> Pointer:
    """The input rows, `left.pitch` apart, for `height` rows of windows from `top` on."""
    first = top * left.stride - left.before
    left.stage.call(image, first, (height - 1) * left.stride + left.span)
    lying = left.images + (image * left.image_height + first) * left.row_length
    return select_pointer(left.stage.count > 0, left.window, lying)


def _list_starts(left: Windows, height: Value) -> None:
    """Each row may write a few too many, which the next overwrites."""
    is_column, down = left.width.equals(1), left.stride * left.pitch  # A column is one long row.
    width, step = select(is_column, height, left.width), select(is_column, down, left.step)
    steps = lane_numbers(4).to(np.int64) * step
    for y in loop(select(is_column, 1, height), nonempty=True):
        for x in loop(width, step=steps.lanes, nonempty=True):
            (left.starts + y * width + x).store(steps + (y * down + x * step))


class Slices(NamedTuple):
    """Parts of a segment, of at most `length` elements. Between them, the sums lie in `waiting`."""

    length: Any
    waiting: Any


@exact_kernel
def gemm(
    index: Value,
    operands: Operands,
    lookahead: Lookahead,
    blocks_at_once: Value,
    slices: Slices | None,
    *,
    tiles: Sequence[Tile],
    prefetch_output: bool,
) -> None:
    """Take all the rows through `blocks_at_once` blocks, which stay in the cache, then go on."""
    task, right = Task(index, operands), operands.right
    if slices is not None:
        _by_slices(task, right.depth, lookahead, slices, tiles)
        return
    for first in loop(task.end_block, start=task.first_block, step=blocks_at_once, nonempty=True):
        end = at_most(first + blocks_at_once, task.end_block)
        ahead = lookahead.start(task.block(end - 1).weights + right.block_size)
        for tile, row in task.tiles(tiles):
            inputs = task.inputs(row, tile.rows)
            for number in loop(end, start=first, nonempty=True):
                block = task.block(number)
                if prefetch_output:
                    task.prefetch(tile, row, block.column)
                bias = [block.bias] * tile.rows
                sums = multiply(tile, inputs, block.source, right.depth, block.weights, bias, ahead)
                task.finish(sums, row, block.column)


def _by_slices(
    task: Task, depth: Depth, lookahead: Lookahead, slices: Slices, tiles: Sequence[Tile]
) -> None:
    """For blocks that outgrow the cache: take all the rows through one slice at a time."""
    width, whole = tiles[0].padded_columns, depth.count * depth.length
    for number in loop(task.end_block, start=task.first_block, nonempty=True):
        block = task.block(number)
        for done, offset, length in _slices(depth, slices.length):
            weights = block.weights + done * width
            ahead = lookahead.start(weights + length * width)
            for tile, row in task.tiles(tiles):
                kept = [slices.waiting + (row + i) * width for i in range(tile.rows)]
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
    task, row = Task(index, operands), constant(0)
    inputs = task.inputs(row, 1)
    for blocks in task.blocks(side_by_side):
        factors = [Block(x.weights, [x.bias]) for x in blocks]
        results = multiply_blocks(tile, inputs, blocks[0].source, operands.right.depth, factors)
        for block, sums in zip(blocks, results):
            task.finish(sums, row, block.column)
