"""Gather and scatter. Indices first become checked offsets, which are all that the rest sees."""

from armnn_neon.kernels.arguments import Words
from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.grid import Grid, Vectors
from armnn_neon.kernels.interpreter import Interpreted
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import Stream
from armnn_neon.kernels.stored import Indices
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    constant,
    covering,
    loop,
    multiply_add,
    select,
)


@exact_kernel
def locate(
    task: Value, indices: Indices, offsets: Pointer, count: Value, axes: Words, check: Check
) -> None:
    """The offset of each row of indices. One that is out of range is reported, and taken as 0.

    `axes` has the size and the stride of each axis that a row points into.
    """
    rank = axes.count // 2
    for row in loop(count):
        offset = Variable(constant(0))
        for position in loop(rank):
            given, size = indices.read(row * rank + position), axes[2 * position]
            index = select(given < 0, given + size, given)
            outside = (index < 0) | (index >= size)
            check.report(outside, given, size)
            offset.value += select(outside, 0, index) * axes[2 * position + 1]
        offsets[row] = offset.value


@exact_kernel
def gather(
    task: Value,
    grid: Grid,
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
    for listed, base, row in grid.rows(task, 3):
        for column in loop(first + count, start=first, nonempty=True):
            source = table + base + column * step + offsets[listed + column]
            for start, lanes in vectors.blocks(run):
                (picked + row + column * run + start).store((source + start).load(lanes))


@exact_kernel
def weighted_gather(
    task: Value,
    grid: Grid,
    offsets: Pointer,
    weights: Pointer,
    taps: Value,
    source: Pointer,
    target: Pointer,
    *,
    vectors: Vectors,
) -> None:
    """Each row is the sum of those at its `taps` offsets, times their weights."""
    for lanes in vectors.widths(grid.columns):
        first, count = grid.span(task, lanes)
        for listed, base, row in grid.rows(task, 3):
            for start in covering(count, lanes):
                total, column = Variable(constant(0, source.dtype, lanes)), first + start
                for tap in loop(listed + taps, start=listed):
                    values = (source + base + column + offsets[tap]).load(lanes)
                    total.value = multiply_add(values, weights[tap], total.value)
                (target + row + column).store(total.value)


@exact_kernel
def gather_columns(
    row: Value,
    numbers: Pointer,
    weights: Pointer,
    zeros: Pointer,
    columns: Value,
    depth: Value,
    target: Pointer,
    width: Value,
    step: Value,
    group: Value,
) -> None:
    """One column of a product's packed integer weights, as it was before it lost its zero.

    Blocks have `width` columns, and `step` weights for each `group` of the depth.
    """
    column = numbers[row]
    block = column // width
    inside = column - at_most(block * width, columns - width)
    source = Variable(weights + block * ((depth + group - 1) // group) * step + inside * group)
    for first in loop(depth, step=group):
        for member in loop(at_most(group, depth - first), nonempty=True):
            value = source.value[member].to(target.dtype) + zeros[column].to(target.dtype)
            target[row * depth + first + member] = value
        source.value += step


@exact_kernel
def scatter(
    task: Value,
    grid: Grid,
    offsets: Pointer,
    table: Stream | Interpreted,
    picked: Pointer,
    step: Value,
    run: Value,
) -> None:
    """The reverse of `gather`, in order. The table's program takes the old and the new value."""
    for listed, base, row in grid.rows(task, 3):
        for column in loop(grid.columns, nonempty=True):
            target = table.at(base + column * step + offsets[listed + column])
            if isinstance(target, Interpreted):
                updates = picked + (row + column * run) * target.itemsize
                target.script.between(target.data, [target.data, updates], run)
                continue
            for start in loop(run, nonempty=True):
                target.write(start, target.data[start], picked[row + column * run + start])
