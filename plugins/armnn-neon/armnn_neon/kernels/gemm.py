"""The register tile of a matrix product: a few rows of inputs times blocks of weights.

Packed weights come in blocks of `tile.columns` columns, each laid out as
[segment][step][column][group], with the columns padded to whole registers.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.simd import (
    FLOAT16_PRODUCT,
    FLOAT16_RUN,
    Pointer,
    Product,
    Value,
    Variable,
    at_most,
    constant,
    in_order,
    instruction_set,
    loop,
    prefetch,
    widened,
)
from armnn_neon.simd.arithmetic import vacate_registers

WIDE_DEPTH = 256
"""So many products of a 16-bit input and a 9-bit weight always fit in int32."""

Sums = list[list[Value]]
"""Rows of registers. The last of a row may have fewer lanes."""
_Accumulators = list[list[Variable[Value]]]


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
    is_ragged: bool = False
    """Whether a segment may end in fewer than `unroll` steps, which are then taken one by one."""

    @property
    def vectors(self) -> int:
        return -(-self.columns // self.product.columns)

    @property
    def padded_columns(self) -> int:
        return self.vectors * self.product.columns

    @property
    def iteration(self) -> int:
        """The elements of a row that one iteration of the innermost loop multiplies."""
        return self.unroll * self.product.group

    @property
    def run(self) -> int | None:
        """How many elements of a segment are summed apart, from 0, if not all in one go."""
        if self.wide:
            return WIDE_DEPTH // self.iteration * self.iteration
        return FLOAT16_RUN if self.product == FLOAT16_PRODUCT else None


class Depth(NamedTuple):
    """The axis that is summed over: `count` segments of `length` elements."""

    length: Any
    segments: Any = None
    """Their offsets, unless there is just one, at 0."""
    count: Any = None
    stride: Any = None
    """How far apart the weights of consecutive elements lie, unless they are packed."""
    may_be_empty: bool = False
    overlap: Any = None
    """`Tile.overlap`, for a tile that is not unrolled."""


class Lookahead(NamedTuple):
    """Each iteration of the innermost loop prefetches once for each of `strides`, in bytes."""

    strides: Any = ()

    def start(self, weights: Pointer) -> Callable[[], None]:
        """The function that prefetches one iteration's share of `weights`."""
        cursor = Variable(weights.view(np.uint8))

        def advance() -> None:
            for _ in self.strides:
                prefetch(cursor.value)
                cursor.value += self.strides[0]

        return advance


class Block(NamedTuple):
    """One block of weights, and for each row what its sums start from."""

    weights: Pointer
    initial: Sequence[Pointer] | None


def store_sums(sums: Sums, rows: Sequence[Pointer]) -> None:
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
) -> Sums:
    """The sums of one tile, which start from the rows of `initial` or from 0."""
    (sums,) = multiply_blocks(tile, inputs, offset, depth, [Block(weights, initial)], ahead)
    return sums


def multiply_blocks(
    tile: Tile,
    inputs: Sequence[Pointer],
    offset: Value,
    depth: Depth,
    blocks: Sequence[Block],
    ahead: Callable[[], None] = lambda: None,
) -> list[Sums]:
    """The sums of the same rows with each of several blocks, all made in one loop."""
    product, lanes = tile.product, tile.product.lanes
    starts = range(0, tile.columns, product.columns)
    zero = constant(0, "float64" if tile.wide else product.sum, lanes)
    starts_at_zero = product.columns < lanes  # Then a column has several lanes until the end.

    def first_sum(block: Block, row: int, start: int) -> Value:
        if block.initial is None or starts_at_zero:
            return zero
        return (block.initial[row] + start).load(lanes)

    def last_sum(total: Value, block: Block, row: int, start: int) -> Value:
        total = product.by_column(total)[: tile.columns - start]
        if block.initial is None or not starts_at_zero:
            return total
        return total + (block.initial[row] + start).load(total.lanes)

    rows = [[first_sum(x, i, start) for x in blocks for start in starts] for i in range(tile.rows)]
    sums = [list(map(Variable, row)) for row in product.as_accumulated(rows)]
    loops = _Loops(tile, inputs, depth, [Variable(block.weights) for block in blocks], ahead)
    for first in _segments(depth, offset.to(np.int64)):
        (loops.accumulate_in_runs if tile.run else loops.accumulate)(
            sums, first, first + depth.length
        )
    totals = list(map(iter, product.as_rows([[x.value for x in row] for row in sums], tile.rows)))
    return [
        [[last_sum(next(row), block, i, start) for start in starts] for i, row in enumerate(totals)]
        for block in blocks
    ]


def _segments(depth: Depth, offset: Value) -> Iterator[Value]:
    if depth.segments is None:
        yield offset
    else:
        for segment in loop(depth.count, nonempty=True):
            yield offset + depth.segments[segment]


@dataclass(frozen=True)
class _Loops:
    """The innermost loops. Each cursor moves through one block of weights."""

    tile: Tile
    inputs: Sequence[Pointer]
    depth: Depth
    cursors: Sequence[Variable[Pointer]]
    ahead: Callable[[], None]

    def accumulate(self, sums: _Accumulators, first: Value, end: Value) -> None:
        """Add the products of the elements from `first` to `end` of each row."""
        tile, nonempty, overlap = self.tile, not self.depth.may_be_empty, self.depth.overlap
        stop = end - (end - first) % tile.iteration if tile.is_ragged else end
        nonempty = nonempty and not tile.is_ragged
        # One register both ends the loop and moves its last step back.
        bound, step = stop if overlap is None else stop - overlap, tile.iteration
        for position in loop(bound, start=first, step=step, nonempty=nonempty):
            self.ahead()
            at = position if overlap is None else at_most(position + step, bound) - step
            iterate = self._hold_inputs if tile.product.holds_inputs else self._hold_weights
            iterate(sums, [row + at for row in self.inputs])
        if tile.is_ragged:
            single, depth = (
                replace(tile, unroll=1, is_ragged=False),
                self.depth._replace(may_be_empty=True),
            )
            replace(self, tile=single, depth=depth).accumulate(sums, stop, end)

    def accumulate_in_runs(self, sums: _Accumulators, first: Value, end: Value) -> None:
        """The same in runs that are short enough for int32, or for the digits of float16."""
        product, run = self.tile.product, self.tile.run
        assert run and run % self.tile.iteration == 0
        zero = constant(0, product.sum, product.lanes)
        for start in loop(end, start=first, step=run):
            parts = [[Variable(zero) for _ in row] for row in sums]
            self.accumulate(parts, start, at_most(start + run, end))
            for totals, row in zip(sums, parts):
                for total, part in zip(totals, row):
                    total.value += part.value.to(total.value.dtype)

    def _hold_weights(self, sums: _Accumulators, inputs: Sequence[Pointer]) -> None:
        """The unrolled steps, with each one's weights in registers while the rows pass."""
        tile, product, loads = self.tile, self.tile.product, self._loads()
        for step in range(tile.unroll):
            lazy = (x.to(product.weight) for x in islice(loads, len(sums[0])))
            weights = list(lazy) if tile.rows > 1 else lazy  # One row has no registers to spare.
            offset = step * product.group - (tile.overlap if step == tile.unroll - 1 else 0)
            for row, totals in zip(inputs, sums):
                repeated = product.broadcast(row + offset)
                for total, weight in zip(totals, weights):
                    total.value = in_order(product.accumulate(total.value, repeated, weight))

    def _hold_inputs(self, sums: _Accumulators, inputs: Sequence[Pointer]) -> None:
        """The unrolled steps, with the inputs in registers and the weights passing through two."""
        product, loads = self.tile.product, self._loads()
        steps = math.gcd(self.tile.unroll, product.steps_per_load)
        if product == FLOAT16_PRODUCT:
            # Only the first 16 registers can supply an element, and LLVM would fill them with sums.
            vacate_registers(len(inputs))
        following = next(loads)  # One load ahead, for cores that run in order.
        for first in range(0, self.tile.unroll, steps):
            rows = [row + first * product.group for row in inputs]
            for operands in product.operands(rows, steps):
                for column in zip(*sums):
                    weights, following = following.to(product.weight), next(loads, following)
                    for total, operand in zip(column, operands):
                        total.value = in_order(product.accumulate(total.value, operand, weights))

    def _loads(self) -> Iterator[Value]:
        """The registers of weights for one iteration, each loaded when it is asked for."""
        tile, group, stride = self.tile, self.tile.product.group, self.depth.stride
        size = tile.product.columns * group // tile.product.rows
        elements = (tile.padded_columns if stride is None else tile.columns) * group
        for _ in range(tile.unroll):
            for cursor in self.cursors:
                step = cursor.value
                cursor.value += elements if stride is None else stride * group
                for start in range(0, elements, size):
                    yield widened((step + start).load(min(size, elements - start)), size)
