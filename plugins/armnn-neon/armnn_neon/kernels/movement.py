"""Strided copies. In all of them, the source's strides come before the target's."""

from collections.abc import Sequence

from armnn_neon.kernels.grid import Grid, Vectors
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    branch,
    concatenate,
    covering,
    instruction_set,
    loop,
    select,
)
from armnn_neon.simd.permutes import PART_BYTES, transposed


@exact_kernel
def copy_runs(
    task: Value,
    grid: Grid,
    source: Pointer,
    target: Pointer,
    *,
    vectors: Vectors,
    step: int,
) -> None:
    """Write contiguous rows, from a source that runs forwards (1), backwards (-1) or stays (0)."""
    first, count = grid.span(task, vectors.lanes)
    for fitted in vectors.fitted(count):
        for read, written in grid.rows(task, 2):
            _copy_run(source + read + first * step, target + written + first, count, fitted, step)


def _copy_run(source: Pointer, target: Pointer, count: Value, vectors: Vectors, step: int) -> None:
    repeated = None if step else source.load()
    for start, lanes in vectors.blocks(count):
        lowest = start if step > 0 else 1 - lanes - start
        values = (source + lowest).load(lanes)[::step] if repeated is None else repeated
        (target + start).store(values.splat(lanes))


@exact_kernel
def copy_elements(
    task: Value,
    grid: Grid,
    source: Pointer,
    target: Pointer,
    steps: Sequence[Value],
) -> None:
    """Copy rows whose elements lie `steps` apart.

    Open steps may turn out to be those of a run, which is then copied in vectors.
    """
    (first, count), lanes = grid.span(task, 1), 4 * instruction_set().lanes // source.dtype.itemsize
    is_run = steps[1].equals(1) & (steps[0] >= 0) & (steps[0] <= 1) & (count >= lanes)
    for in_vectors in branch(is_run):
        for read, written in grid.rows(task, 2):
            start, end = source + read + first * steps[0], target + written + first * steps[1]
            if in_vectors:
                for moves in branch(steps[0].equals(1)):
                    _copy_run(start, end, count, Vectors(lanes), int(moves))
            else:
                for column in loop(count, nonempty=True):
                    end[column * steps[1]] = start[column * steps[0]]


@exact_kernel
def transpose(
    task: Value,
    grid: Grid,
    source: Pointer,
    target: Pointer,
    pitches: Sequence[Value],
    breadth: Value,
    tall: Value,
    *,
    side: int,
    squares: int,
) -> None:
    """Transpose a matrix for each row of the grid, in tiles of several squares.

    The grid's columns are the longer side: the source's rows if it is `tall`, else its columns.
    """
    height = side * squares
    along, across = (select(tall, height, side), select(tall, side, height))
    first, count = grid.span(task, along)
    for read, written in grid.rows(task, 2):
        for start in covering(count, along):
            for other in covering(breadth, across):
                row, column = select(tall, first + start, other), select(tall, other, first + start)
                corner = source + read + row * pitches[0] + column
                lines = [(corner + pitches[0] * line).load(side) for line in range(height)]
                stacked = [concatenate(lines[line::side]) for line in range(side)]
                for line, values in enumerate(transposed(stacked)):
                    (target + written + (column + line) * pitches[1] + row).store(values)


@exact_kernel
def interleave(
    task: Value,
    grid: Grid,
    source: Pointer,
    target: Pointer,
    pitch: Value,
    *,
    vectors: Vectors,
    ways: int,
) -> None:
    """Merge a few lines, `pitch` apart, into one that takes from each in turn."""
    first, count = grid.span(task, vectors.lanes)
    for read, written in grid.rows(task, 2):
        for start, lanes in vectors.blocks(count):
            order = [line * lanes + lane for lane in range(lanes) for line in range(ways)]
            corner = source + read + first + start
            lines = [(corner + pitch * line).load(lanes) for line in range(ways)]
            (target + written + (first + start) * ways).store(concatenate(lines).shuffle(order))


@exact_kernel
def deinterleave(
    task: Value,
    grid: Grid,
    source: Pointer,
    target: Pointer,
    pitch: Value,
    *,
    vectors: Vectors,
    ways: int,
) -> None:
    """The inverse of `interleave`."""
    first, count = grid.span(task, vectors.lanes)
    for read, written in grid.rows(task, 2):
        for start, lanes in vectors.blocks(count):
            mixed = (source + read + (first + start) * ways).load(lanes * ways)
            for line in range(ways):
                (target + written + pitch * line + first + start).store(mixed[line::ways])


def transposed_tiles(itemsize: int) -> list[tuple[int, int]]:
    """The side and the squares of each general kernel's tile, from the largest."""
    side, squares = PART_BYTES // itemsize, 4 * instruction_set().lanes // PART_BYTES
    return list(dict.fromkeys([(side, squares), (side, 1), (min(side, 4), 1), (1, 1)]))
