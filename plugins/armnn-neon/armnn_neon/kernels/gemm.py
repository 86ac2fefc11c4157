"""The matrix product behind convolutions, fully connected layers and batched products.

A row of the left matrix is never gathered. It is a few segments of the input, found by adding
an entry of `segments` to an entry of `row_offsets`: for a convolution, the rows of a window.

Weights are packed in blocks of `tile.columns` columns, each laid out as
[segment][step][column][group], with the columns padded to whole registers. Where rows or columns
do not divide into tiles, the last tile overlaps the one before.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Epilogue, prefetch_tile, store_tile
from armnn_neon.kernels.staging import Staging, stage
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Product,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    covering,
    in_order,
    instruction_set,
    loop,
    opaque,
    prefetch,
    select,
    select_pointer,
)

TASK = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("source", "target", "rows", "weights", "first_block", "end_block"),
            *("above", "runs", "run", "below"),
        )
    ]
)
BLOCK = np.dtype([("column", np.int32), ("source", np.int32)])

WIDE_DEPTH = 256
"""So many products of a 16-bit input and a 9-bit weight always fit in int32."""


@dataclass(frozen=True)
class Tile:
    """The sums that stay in registers, and how they are computed."""

    product: Product
    rows: int
    columns: int
    unroll: int = 1
    overlap: int = 0
    """How far the last of the unrolled steps moves back, to end where a float segment does."""
    wide: bool = False
    """Whether sums can outgrow int32, and so are carried in float64, which holds them exactly."""

    @property
    def vectors(self) -> int:
        return -(-self.columns // self.product.columns)

    @property
    def padded_columns(self) -> int:
        return self.vectors * self.product.columns


class Depth(NamedTuple):
    """The axis that is summed over: `count` segments of `length` elements."""

    length: Any
    segments: Any = None
    """Their offsets, unless there is just one, at 0."""
    count: Any = None


class Lookahead(NamedTuple):
    """Each turn of the innermost loop prefetches once for each of `strides`, which count bytes."""

    strides: Any = ()

    def start(self, weights: Pointer) -> Callable[[], None]:
        """The function that prefetches one turn's share of `weights`."""
        cursor = Variable(weights.view(np.uint8))

        def advance() -> None:
            for _ in self.strides:
                prefetch(cursor.value)
                cursor.value += self.strides[0]

        return advance


class RowSums(NamedTuple):
    """Makes up for `factor`, which was taken from every weight to make it fit a byte."""

    factor: Any
    ones: Any
    """One packed register of columns of ones."""
    memory: Any


class Slices(NamedTuple):
    """A depth so great that each block of weights is used in `count` slices of `size` elements.

    Then `Depth.count` is that of one slice, and sums wait for the next slice in `memory`.
    """

    count: Any
    size: Any
    memory: Any


@exact_kernel
def gemm(
    index: Value,
    tasks: Pointer,
    source: Pointer,
    staging: Staging | None,
    row_offsets: Pointer,
    depth: Depth,
    slices: Slices | None,
    weights: Pointer,
    lookahead: Lookahead,
    row_sums: RowSums | None,
    bias: Pointer | None,
    blocks: Pointer,
    block_size: Value,
    blocks_at_once: Value,
    columns: Value,
    epilogue: Epilogue,
    *,
    tile: Tile,
    staging_lanes: int,
    prefetch_output: bool,
) -> None:
    """Multiply a task's rows by its blocks of weights, `blocks_at_once` of them in each pass."""
    task = (tasks + index).record()
    source += task.source
    if staging is not None:
        stage(staging, source, task, staging_lanes)
        source = staging.window

    def inputs_from(row: Value) -> list[Pointer]:
        return [source + (row_offsets + row)[i] for i in range(tile.rows)]

    def finish(sums: list[list[Value]], row: Value, column: Value) -> None:
        if row_sums is not None:
            sums = [[x + row_sums.memory[row + i] for x in xs] for i, xs in enumerate(sums)]
        store_tile(epilogue, sums, task.target + row * columns, columns, column)

    if row_sums is not None:
        narrow = replace(tile, columns=1)
        whole = depth if slices is None else depth._replace(count=depth.count * slices.count)
        for row in covering(task.rows, tile.rows):
            sums = multiply(narrow, inputs_from(row), constant(0), whole, row_sums.ones, None)
            for i, (total,) in enumerate(sums):
                row_sums.memory[row + i] = total * row_sums.factor
    weights += task.weights
    if slices is not None:
        assert bias is not None
        for number in loop(task.end_block, start=task.first_block, nonempty=True):
            block = (blocks + number).record()
            for part in loop(slices.count, nonempty=True):
                packed = weights + number * block_size + part * slices.size
                ahead = lookahead.start(packed + slices.size)
                segments = depth._replace(segments=depth.segments + part * depth.count)
                waiting = Variable(slices.memory)
                for row in covering(task.rows, tile.rows):
                    kept = [waiting.value + i * tile.padded_columns for i in range(tile.rows)]
                    waiting.value += tile.rows * tile.padded_columns
                    initial = [select_pointer(part > 0, x, bias + block.column) for x in kept]
                    inputs = inputs_from(row)
                    sums = multiply(tile, inputs, block.source, segments, packed, initial, ahead)
                    for is_last in branch(part.equals(slices.count - 1)):
                        if is_last:
                            finish(sums, row, block.column)
                        else:
                            store_sums(sums, kept)
        return
    for first in loop(task.end_block, start=task.first_block, step=blocks_at_once, nonempty=True):
        end = at_most(first + blocks_at_once, task.end_block)
        ahead = lookahead.start(weights + end * block_size)
        for row in covering(task.rows, tile.rows):
            inputs = inputs_from(row)
            for number in loop(end, start=first, nonempty=True):
                block = (blocks + number).record()
                if prefetch_output:
                    first_output = task.target + row * columns + block.column.to(np.int64)
                    prefetch_tile(epilogue, first_output, columns, tile.rows, tile.columns)
                packed = weights + number * block_size
                biases = None if bias is None else [bias + block.column] * tile.rows
                sums = multiply(tile, inputs, block.source, depth, packed, biases, ahead)
                finish(sums, row, block.column)


def store_sums(sums: list[list[Value]], rows: Sequence[Pointer]) -> None:
    """Keep the sums of a tile as they are."""
    for row, values in zip(rows, sums):
        for vector, value in enumerate(values):
            (row + vector * instruction_set().lanes).store(value)


def multiply(
    tile: Tile,
    inputs: Sequence[Pointer],
    offset: Value,
    depth: Depth,
    weights: Pointer,
    initial: Sequence[Pointer] | None,
    ahead: Callable[[], None] = lambda: None,
) -> list[list[Value]]:
    """The sums of one tile, as rows of registers. The last of a row may have fewer lanes."""
    lanes = instruction_set().lanes
    product = tile.product
    starts = range(0, tile.columns, product.columns)
    if initial and product.columns < lanes:
        sums_alone = multiply(tile, inputs, offset, depth, weights, None, ahead)
        return [
            [x + (row + start).load(x.lanes) for x, start in zip(values, starts)]
            for row, values in zip(initial, sums_alone)
        ]
    zero = constant(0, "float64" if tile.wide else product.sum, lanes)
    rows = [
        [(initial[i] + start).load(lanes) if initial else zero for start in starts]
        for i in range(tile.rows)
    ]
    sums = [list(map(Variable, row)) for row in product.as_accumulated(rows)]
    cursor = Variable(weights)
    for first in _segments(depth, offset.to(np.int64)):
        end = first + depth.length
        if not tile.wide:
            _accumulate(tile, sums, inputs, first, end, cursor, ahead)
            continue
        for start in loop(end, start=first, step=WIDE_DEPTH, nonempty=True):
            parts = [[Variable(constant(0, np.int32, lanes)) for _ in starts] for _ in inputs]
            _accumulate(tile, parts, inputs, start, at_most(start + WIDE_DEPTH, end), cursor, ahead)
            for totals, row in zip(sums, parts):
                for total, part in zip(totals, row):
                    total.value += part.value.to(np.float64)
    return [
        [product.by_column(x)[: tile.columns - start] for x, start in zip(row, starts)]
        for row in product.as_rows([[x.value for x in row] for row in sums], tile.rows)
    ]


def _segments(depth: Depth, offset: Value) -> Iterator[Value]:
    if depth.segments is None:
        yield offset
    else:
        for segment in loop(depth.count, nonempty=True):
            yield offset + depth.segments[segment]


def _accumulate(
    tile: Tile,
    sums: list[list[Variable[Value]]],
    inputs: Sequence[Pointer],
    first: Value,
    end: Value,
    cursor: Variable[Pointer],
    ahead: Callable[[], None],
) -> None:
    product = tile.product
    size = product.columns * product.group
    for position in loop(end, start=first, step=product.group * tile.unroll, nonempty=True):
        ahead()
        if product.holds_inputs:
            _stream_weights(tile, sums, [row + position for row in inputs], cursor)
            continue
        for step in range(tile.unroll):
            weights = [
                (cursor.value + vector * size).load(size).to(product.weight)
                for vector in range(tile.vectors)
            ]
            cursor.value += tile.vectors * size
            offset = step * product.group - (tile.overlap if step == tile.unroll - 1 else 0)
            for row, totals in zip(inputs, sums):
                repeated = product.broadcast(row + position + offset)
                for total, weight in zip(totals, weights):
                    total.value = in_order(product.accumulate(total.value, repeated, weight))


def _stream_weights(
    tile: Tile,
    sums: list[list[Variable[Value]]],
    inputs: Sequence[Pointer],
    cursor: Variable[Pointer],
) -> None:
    """The unrolled steps, with the inputs held in registers and the weights passing through two."""
    product, width = tile.product, len(sums[0])
    size = product.columns * product.group // product.rows
    steps = math.gcd(tile.unroll, product.steps_per_load)
    loads = ((cursor.value + i * size).load(size) for i in range(tile.unroll * width))
    following = next(loads)  # One load ahead, for cores that run in order.
    for first in range(0, tile.unroll, steps):
        for operands in product.operands([row + first * product.group for row in inputs], steps):
            for column in zip(*sums):
                weights, following = following.to(product.weight), next(loads, following)
                for total, operand in zip(column, operands):
                    total.value = in_order(product.accumulate(total.value, operand, weights))
    cursor.value += tile.unroll * width * size


@exact_kernel
def pack_weights(
    matrix: Value,
    source: Pointer,
    target: Pointer,
    zero_points: Pointer,
    depth: Value,
    columns: Value,
    depth_stride: Value,
    column_stride: Value,
    matrix_size: Value,
    *,
    tile: Tile,
) -> None:
    """Pack a quantized matrix that is known only at run time, less its zero points."""
    group = tile.product.group
    source += matrix * depth * columns
    block = Variable(target + matrix * matrix_size)
    for first in covering(columns, tile.columns):
        for position in loop(depth, step=group):
            for member in range(group):
                row = source + at_most(position + member, depth - 1) * depth_stride
                element = row + first * column_stride
                for column in range(tile.columns):
                    value = element.load().to(target.dtype) - zero_points[first + column]
                    if member:
                        value = select(position + member < depth, value, 0)
                    block.value[column * group + member] = value
                    element = opaque(element + column_stride)
            block.value += tile.padded_columns * group
