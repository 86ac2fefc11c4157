"""Reductions of the middle axis of [outer, count, inner]."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from armnn_neon.kernels.grid import Grid, Vectors, ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import PRIMITIVES, Stream
from armnn_neon.kernels.stored import Indices
from armnn_neon.simd import (
    Value,
    Variable,
    at_most,
    branch,
    constant,
    fold_lanes,
    instruction_set,
    lane_numbers,
    loop,
    select,
)
from armnn_neon.simd.permutes import first_true

# Adding in blocks keeps the rounding error of a long sum near that of a short one.
_BLOCK = 512


BYTES_OR_FLOATS = (np.float32, np.uint8, np.int8)
"""What general kernels compare without the interpreter."""


def partial_vectors(dtype: np.dtype[Any]) -> Vectors:
    """Up to four registers of partial results, so that one's latency hides behind the others."""
    return ladder(4 * instruction_set().lanes * min(4, dtype.itemsize) // dtype.itemsize)


def search_vectors(dtype: np.dtype[Any]) -> Vectors:
    return ladder(min(4 * instruction_set().lanes // dtype.itemsize, 32))


def task_rows(task: Value, rows: Value, band: Value) -> Iterator[Value]:
    """Loop over the task's `band` of `rows`."""
    return loop(at_most(task * band + band, rows), start=task * band, nonempty=True)


def combine_row(
    primitive: str, identity: Value, count: Value, lanes: int, read: Callable[[Value], Value]
) -> Value:
    """Combine a row's elements. `read(start)` gives `lanes` of them, a power of two."""
    combine, neutral = PRIMITIVES[primitive], identity.splat(lanes)
    last = count - lanes
    # The last vector goes first, without the lanes that the others will cover.
    fresh = lane_numbers(lanes) >= (-count & lanes - 1).to(np.int32)
    total = Variable(select(fresh, read(last), neutral))
    for first in loop(last, step=_BLOCK * lanes):
        partial = Variable(neutral)
        for start in loop(at_most(first + _BLOCK * lanes, last), start=first, step=lanes):
            partial.value = combine(partial.value, read(start))
        total.value = combine(total.value, partial.value)
    return fold_lanes(total.value, combine)


@exact_kernel
def reduce_rows(
    task: Value,
    source: Stream,
    target: Stream,
    identity: Value,
    rows: Value,
    band: Value,
    count: Value,
    *,
    primitive: str,
    vectors: Vectors,
) -> None:
    """Where nothing comes after the reduced axis."""
    for empty in branch(count.equals(0)):
        if empty:
            for row in task_rows(task, rows, band):
                target.write(row, identity)
            continue
        for lanes in vectors.widths(count):
            for row in task_rows(task, rows, band):
                read = source.at(row * count).reader(lanes)
                target.write(row, combine_row(primitive, identity, count, lanes, read))


@exact_kernel
def reduce_columns(
    task: Value,
    grid: Grid,
    source: Stream,
    target: Stream,
    identity: Value,
    count: Value,
    *,
    primitive: str,
    vectors: Vectors,
) -> None:
    combine = PRIMITIVES[primitive]
    first, width = grid.span(task, vectors.lanes)
    for read, written in grid.rows(task, 2):
        for start, lanes in vectors.blocks(width):
            total = Variable(identity.splat(lanes))
            for top in loop(count, step=_BLOCK):
                partial = Variable(identity.splat(lanes))
                for line in loop(at_most(top + _BLOCK, count), start=top, nonempty=True):
                    values = source.read(read + first + start + line * grid.columns, lanes)
                    partial.value = combine(partial.value, values)
                total.value = combine(total.value, partial.value)
            target.write(written + first + start, total.value)


@exact_kernel
def accumulate(
    task: Value,
    grid: Grid,
    source: Stream,
    target: Stream,
    count: Value,
    step: Value,
    exclusive: Value,
    *,
    vectors: Vectors,
) -> None:
    """Running sums of `count` lines, which lie `step` apart."""
    first, width = grid.span(task, vectors.lanes)
    for (row,) in grid.rows(task, 1):
        for start, lanes in vectors.blocks(width):
            total = Variable(constant(0, source.dtype, lanes))
            for line in loop(count, nonempty=True):
                offset, before = row + first + start + line * step, total.value
                total.value = before + source.read(offset, lanes)
                target.write(offset, select(exclusive, before, total.value))


@exact_kernel
def find_in_rows(
    task: Value,
    source: Stream,
    target: Indices,
    rows: Value,
    band: Value,
    count: Value,
    *,
    primitive: str,
    vectors: Vectors,
) -> None:
    """The first position of each row's "maximum" or "minimum", or of a NaN."""
    for fitted in vectors.fitted(count):
        for row in task_rows(task, rows, band):
            position = _find(source.at(row * count), count, PRIMITIVES[primitive], fitted)
            target.write(row, position)


def _find(line: Stream, count: Value, combine: Callable[..., Value], vectors: Vectors) -> Value:
    lanes = vectors.lanes
    extremes = Variable(line.read(0, lanes))
    for start in vectors.starts(count):
        extremes.value = combine(extremes.value, line.read(start, lanes))
    extreme, position = fold_lanes(extremes.value, combine), Variable(count)
    for start in vectors.starts(count):
        values = line.read(start, lanes)
        lane = first_true(values.equals(extreme) | values.differs(values))
        position.value = at_most(position.value, select(lane < lanes, start + lane, count))
    return position.value


@exact_kernel
def find_in_short_byte_rows(
    task: Value,
    source: Stream,
    target: Indices,
    rows: Value,
    band: Value,
    count: Value,
    *,
    primitive: str,
    vectors: Vectors,
) -> None:
    """As `find_in_rows`, in one pass: the least of keys that hold a rank above a position."""
    flipped = (0x80 if source.dtype.kind == "i" else 0) ^ (0xFF if primitive == "maximum" else 0)
    for fitted in vectors.fitted(count):
        lanes = fitted.lanes
        for row in task_rows(task, rows, band):
            least = Variable(constant(0xFFFF, np.uint16, lanes))
            for start in fitted.starts(count):
                stored = source.read(row * count + start, lanes).to(np.uint16)
                positions = lane_numbers(lanes).to(np.uint16) + start.to(np.uint16)
                least.value = at_most(least.value, stored << 8 ^ (positions | flipped << 8))
            target.write(row, fold_lanes(least.value, at_most) & 0xFF)


@exact_kernel
def find_in_columns(
    task: Value,
    grid: Grid,
    source: Stream,
    target: Indices,
    count: Value,
    *,
    primitive: str,
    vectors: Vectors,
) -> None:
    """As `find_in_rows`, down each column."""
    first, width = grid.span(task, vectors.lanes)
    for read, written in grid.rows(task, 2):
        for start, lanes in vectors.blocks(width):
            top = source.at(read + first + start)
            best, position = Variable(top.read(0, lanes)), Variable(constant(0, np.int32, lanes))
            for line in loop(count, start=1):
                held, values = best.value, top.read(line * grid.columns, lanes)
                beaten = values <= held if primitive == "maximum" else values >= held
                stays = beaten | held.differs(held)
                best.value = select(stays, held, values)
                position.value = select(stays, position.value, line.to(np.int32))
            target.write(written + first + start, position.value)
