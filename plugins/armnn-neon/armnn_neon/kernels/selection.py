"""Kernels that pick elements by their values: the best, those that are not 0, the distinct."""

import numpy as np

from armnn_neon.kernels.arguments import Words
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.reduction import task_rows
from armnn_neon.kernels.sorting import Entries, read_keys
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    instruction_set,
    loop,
    select,
    when,
    while_,
)
from armnn_neon.simd.permutes import any_true
from armnn_neon.simd.threads import call


@exact_kernel
def top_k(
    task: Value,
    source: Pointer,
    values: Pointer,
    indices: Pointer,
    entries: Entries,
    room: Value,
    rows: Value,
    band: Value,
    count: Value,
    inner: Value,
    k: Value,
    largest: Value,
) -> None:
    """Along the middle axis of [outer, count, inner]."""
    stored = f"u{source.dtype.itemsize}"
    for row in task_rows(task, rows, band):
        outer, column = row // inner * inner, row % inner
        line = source + outer * count + column
        _sort_best(line, inner, count, entries, room, k, largest)
        for rank in loop(k):
            position, offset = entries.positions[rank], outer * k + rank * inner + column
            indices[offset] = position
            values.view(stored)[offset] = line.view(stored)[position.to(np.int64) * inner]


def _sort_best(
    line: Pointer,
    step: Value,
    count: Value,
    entries: Entries,
    room: Value,
    k: Value,
    largest: Value,
) -> None:
    """Candidates gather until they fill `room`, and are then sorted and cut to the best `k`.

    Later ones must beat the last of those, which soon lets whole vectors pass at one comparison.
    """

    lanes, flip = instruction_set().lanes, -largest.to(entries.keys.dtype)

    def keys(position: Value, lanes: int = 1) -> Value:
        return read_keys(line + position * step, lanes) ^ flip

    position, held = Variable(constant(0)), Variable(constant(0))
    with while_(lambda: position.value < count):
        takes_all = position.value.equals(0)
        bar = entries.keys[at_least(held.value - 1, 0)]
        with while_(lambda: (position.value < count) & (held.value < room)):
            start, stop = position.value, at_most(position.value + lanes, count)
            promising = Variable(constant(True, bool))
            with when((stop - start).equals(lanes) & step.equals(1) & ~takes_all):
                promising.value = any_true(keys(start, lanes) < bar)
            with when(promising.value):
                for index in loop(stop, start=start, nonempty=True):
                    key, last = keys(index), held.value
                    entries.keys[last], entries.positions[last] = key, index.to(np.int32)
                    held.value = last + (takes_all | (key < bar)).to(np.int64)
            position.value = stop
        entries.sort(held.value)
        held.value = k


def _clear(array: Pointer, start: Value, stop: Value) -> None:
    call("memset", (array + start).address, 0, (stop - start) * array.dtype.itemsize)


@exact_kernel
def non_zero(
    task: Value,
    source: Pointer,
    target: Pointer,
    total: Pointer,
    room: Value,
    coordinates: Pointer,
    shape: Words,
) -> None:
    """Each element's coordinates are written, and then kept or overwritten: no value branches."""
    rank, rows, width = shape.count, Variable(constant(1)), Variable(constant(1))
    for axis in loop(rank):
        rows.value, width.value = rows.value * width.value, shape[axis]
    found = Variable(constant(0))
    for row in loop(select(width.value > 0, rows.value, 0)):
        rest = Variable(row)
        for done in loop(rank - 1):
            axis = rank - 2 - done
            coordinates[axis], rest.value = rest.value % shape[axis], rest.value // shape[axis]
        for column in loop(width.value, nonempty=True):
            for axis in loop(select(found.value < room, rank, 0)):
                index = select(axis.equals(rank - 1), column, coordinates[axis])
                target[found.value * rank + axis] = index
            found.value += source[row * width.value + column].to(bool).to(np.int64)
    _clear(target, at_most(found.value, room) * rank, room * rank)
    total[0] = found.value.to(np.int32)


@exact_kernel
def unique(
    task: Value,
    source: Pointer,
    firsts: Pointer,
    inverse: Pointer,
    counts: Pointer,
    total: Pointer,
    entries: Entries,
    rows: Value,
    width: Value,
    in_order_of_value: Value,
) -> None:
    """Stable sorts by each column, from the last, bring equal rows together."""

    def key(rank: Value, column: Value) -> Value:
        return read_keys(source + entries.positions[rank].to(np.int64) * width + column)

    for row in loop(rows):
        entries.positions[row] = row.to(np.int32)
    for done in loop(width):
        for rank in loop(rows):
            entries.keys[rank] = key(rank, width - 1 - done)
        entries.sort(rows)
    groups = Variable(constant(0, np.int32))
    for rank in loop(rows):
        is_new = Variable(rank.equals(0))
        for column in loop(width):
            is_new.value |= key(rank, column).differs(key(at_least(rank - 1, 0), column))
        groups.value += is_new.value.to(np.int32)
        inverse[entries.positions[rank]] = groups.value - 1
    with when(~in_order_of_value):
        _renumber_as_met(inverse, rows, entries.positions)
    for array in firsts, counts:
        _clear(array, constant(0), rows)
    for done in loop(rows):
        group = inverse[rows - 1 - done]
        firsts[group] = (rows - 1 - done).to(np.int32)
        counts[group] += 1
    total[0] = groups.value


def _renumber_as_met(groups: Pointer, count: Value, numbers: Pointer) -> None:
    """`numbers` is scratch, in which a group that has been met has its new number plus 1."""
    _clear(numbers, constant(0), count)
    met = Variable(constant(0, np.int32))
    for index in loop(count):
        with when(numbers[groups[index]].equals(0)):
            met.value += 1
            numbers[groups[index]] = met.value
        groups[index] = numbers[groups[index]] - 1
