"""The matrix product of `products.gemm`, from the same operands, on a matrix unit.

A tile is as wide as a packed block. A task first gathers its rows, and then takes them all through
one block after another. While the unit computes a tile, the vector registers finish the one before.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.gemm import Depth, Tile
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.matrix_tiles import MatrixTile
from armnn_neon.kernels.products import Matrices, Operands, Task
from armnn_neon.simd import (
    Pointer,
    Product,
    Value,
    Variable,
    at_most,
    constant,
    covering,
    lane_numbers,
    loop,
    prefetch,
    select,
    stack_array,
    when,
)
from armnn_neon.simd.bfloat16 import converted
from armnn_neon.simd.matrix_unit import MatrixUnit

_ROWS_AT_ONCE = 4  # So many are finished together.
_LINE_BYTES = 64


class Gathered(NamedTuple):
    """Memory for a task's rows in whole tiles. They lie `pitch` elements apart."""

    memory: Any
    pitch: Any

    def row(self, index: Value) -> Pointer:
        found: Pointer = self.memory + index * self.pitch
        return found


class Prefetching(NamedTuple):
    """Whether the weights, and the output, are too large to be in the cache."""

    weights: Any
    output: Any


@exact_kernel
def matrix_gemm(
    index: Value,
    operands: Operands,
    gathered: Gathered,
    prefetching: Prefetching,
    *,
    product: Product,
    unit: MatrixUnit,
) -> None:
    """A block must have at least `unit.side` steps."""
    task, right, side = Task(index, operands), operands.right, unit.side
    size, group = 2 * side, product.group
    steps = right.block_size // (size * group)
    _gather(task, right.depth, gathered, product, side)
    _clear_overlap(task, gathered, steps, side)
    rows_in_turn = _ROWS_AT_ONCE * _ceil_divide(size // _ROWS_AT_ONCE, _ceil_divide(steps, side))
    turn_lines = side * size * 4 // _LINE_BYTES
    lines = select(prefetching.weights, _ceil_divide(turn_lines, _ceil_divide(task.rows, size)), 0)
    finished = _Finished(task, right, Tile(product, _ROWS_AT_ONCE, size))
    with unit.configured():
        for number in loop(task.end_block, start=task.first_block, nonempty=True):
            block = task.block(number)
            ahead = Variable((block.weights + right.block_size).view(np.uint8))
            for row in loop(task.rows, step=size, nonempty=True):
                tile = MatrixTile(unit, product, task.rows - row)
                tile.clear()
                for step in loop(steps, step=side, nonempty=True):
                    inputs = gathered.row(row) + step * group
                    weights = block.weights + at_most(step, steps - side) * (size * group)
                    tile.accumulate(inputs, gathered.pitch, weights, size * group, once=True)
                    for _ in loop(lines):
                        prefetch(ahead.value)
                        ahead.value += _LINE_BYTES
                    for done in finished.store(rows_in_turn):
                        with when(prefetching.output):
                            task.prefetch(finished.part, row + done, block.column)
                tile.store(finished.sums, size)
                finished.hold(row, block.column)
    for _ in finished.store(constant(size)):
        pass


def _ceil_divide(count: Value | int, divisor: Value | int) -> Value:
    return (constant(-1) + count + divisor) // divisor


def _gather(task: Task, depth: Depth, gathered: Gathered, product: Product, side: int) -> None:
    """Join each row's segments. Rows that are finished with the last one are copies of it."""
    vectors = ladder(side * product.group, narrowest=product.group)
    for lanes in vectors.widths(depth.length):
        for row in loop(_whole_parts(task), nonempty=True):
            (source,) = task.inputs(at_most(row, task.rows - 1), 1)
            for segment in loop(depth.count, nonempty=True):
                first = source if depth.segments is None else source + depth.segments[segment]
                target = gathered.row(row) + segment * depth.length
                for start in covering(depth.length, lanes):
                    (target + start).store(converted((first + start).load(lanes), target.dtype))


def _whole_parts(task: Task) -> Value:
    return task.rows + (-task.rows & _ROWS_AT_ONCE - 1)


def _clear_overlap(task: Task, gathered: Gathered, steps: Value, side: int) -> None:
    """A block's last register of weights may overlap the one before. Those steps meet zeros."""
    overlap = -steps & side - 1
    is_repeated = lane_numbers(side) < overlap.to(np.int32)
    for row in loop(select(overlap > 0, _whole_parts(task), 0)):
        last = gathered.row(row).view(np.int32) + (steps - side)
        (last + overlap).store(select(is_repeated, 0, last.load(side)))


class _Finished:
    """The sums of the last tile that the unit has finished, on their way to the output."""

    def __init__(self, task: Task, right: Matrices, part: Tile) -> None:
        self._task, self._right, self.part = task, right, part
        self.sums = stack_array(part.product.sum, part.columns**2)
        self._row, self._column, self._done, self._count = (Variable(constant(0)) for _ in range(4))

    def hold(self, row: Value, column: Value) -> None:
        """`sums` now has the tile that starts there."""
        self._row.value, self._column.value, self._done.value = row, column, constant(0)
        self._count.value = at_most(self._task.rows - row, self.part.columns)

    def store(self, rows: Value) -> Iterator[Value]:
        """Loop over the parts of up to so many more rows. Gives where each starts in the tile."""
        part, first, column = self.part, self._done.value, self._column.value
        lanes = part.product.columns
        for done in loop(at_most(first + rows, self._count.value), start=first, step=part.rows):
            bias = self._right.bias + column * self._right.bias_step
            held = [self.sums + (done + row) * part.columns for row in range(part.rows)]
            starts = range(0, part.columns, lanes)
            sums = [[(x + at).load(lanes) + (bias + at).load(lanes) for at in starts] for x in held]
            self._task.finish(sums, self._row.value + done, column)
            yield done
        self._done.value = first + rows
