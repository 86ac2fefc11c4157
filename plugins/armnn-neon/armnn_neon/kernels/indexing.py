"""Gather and scatter. Indices first become checked offsets, which are all that the rest sees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.grid import Grid, Vectors
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import Pointer, Value, Variable, at_most, constant, loop, select


class Addressed(NamedTuple):
    """An axis that indices point into."""

    size: Any
    stride: Any


@exact_kernel
def locate(
    task: Value,
    indices: Pointer,
    offsets: Pointer,
    count: Value,
    axes: Sequence[Addressed],
    check: Check,
) -> None:
    """The offset of each row of indices. One that is out of range is reported, and taken as 0."""
    for row in loop(count):
        offset = Variable(constant(0))
        for position, axis in enumerate(axes):
            given = indices[row * len(axes) + position].to(np.int64)
            index = select(given < 0, given + axis.size, given)
            outside = (index < 0) | (index >= axis.size)
            check.report(outside, given, axis.size)
            offset.value += select(outside, 0, index) * axis.stride
        offsets[row] = offset.value


@exact_kernel
def gather(
    task: Value,
    grid: Grid,
    strides: Sequence[Sequence[Value]],
    offsets: Pointer,
    table: Pointer,
    picked: Pointer,
    step: Value,
    run: Value,
    *,
    vectors: Vectors,
) -> None:
    """For each column, copy the `run` elements at its offset, which `step` adds to by column."""
    first, count = grid.span(task, 1)
    for listed, base, row in grid.rows(task, *strides):
        for column in loop(first + count, start=first, nonempty=True):
            source = table + base + column * step + offsets[listed + column]
            for start, lanes in vectors.blocks(run):
                (picked + row + column * run + start).store((source + start).load(lanes))


@exact_kernel
def gather_columns(
    row: Value,
    numbers: Pointer,
    weights: Pointer,
    zeros: Pointer | None,
    columns: Value,
    depth: Value,
    target: Pointer,
    *,
    tile: Tile,
) -> None:
    """One column of a product's packed integer weights, as it was before it lost its zero."""
    column, group = numbers[row], tile.product.group
    block, step = column // tile.columns, tile.padded_columns * group
    inside = column - at_most(block * tile.columns, columns - tile.columns)
    source = weights + block * ((depth + group - 1) // group) * step + inside * group
    for position in loop(depth):
        value = source[position // group * step + position % group].to(target.dtype)
        target[row * depth + position] = value + zeros[column].to(target.dtype) if zeros else value


@exact_kernel
def scatter(
    task: Value,
    grid: Grid,
    strides: Sequence[Sequence[Value]],
    offsets: Pointer,
    table: Stream,
    picked: Pointer,
    step: Value,
    run: Value,
) -> None:
    """The reverse of `gather`, in order. The table's program takes the old and the new value."""
    for listed, base, row in grid.rows(task, *strides):
        for column in loop(grid.columns, nonempty=True):
            target = table.at(base + column * step + offsets[listed + column])
            for start in loop(run, nonempty=True):
                target.write(start, target.data[start], picked[row + column * run + start])
