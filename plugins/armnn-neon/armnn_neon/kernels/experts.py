"""Rows times the weights of the experts that they choose.

The rows are sorted by expert, so that each weight is read once, and from where it lies. A task is
a band of the columns of one chosen expert. Each sum is a dot product along the depth.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    constant,
    fold_lanes,
    instruction_set,
    loop,
    multiply_add,
    prefetch,
    select,
    select_pointer,
    when,
)
from armnn_neon.simd.conversions import as_float32

COLUMNS = 4
"""Those of a tile."""
_LOOK_AHEAD_BYTES = 2048


class Groups(NamedTuple):
    """Rows `order[starts[e] : starts[e + 1]]` chose expert e. `chosen` lists those e, then -1."""

    order: Any
    starts: Any
    chosen: Any


class Experts(NamedTuple):
    """Rows of weights, of `pitch` bytes. Those of 4 or 8 bits are in blocks of `block` values."""

    data: Any
    bits: Any
    pitch: Any
    scales: Any
    zero_points: Any
    blocks: Any
    block: Any


@exact_kernel
def group_rows(
    task: Value, choices: Pointer, rows: Value, count: Value, groups: Groups, check: Check
) -> None:
    """A counting sort. `starts` has room for `count + 2` numbers, and `chosen` for `count + 1`."""

    def expert_of(row: Value) -> Value:
        index = choices[row]
        is_wrong = (index < -count) | (index >= count)
        check.report(is_wrong, index, count)
        return select(is_wrong, 0, select(index < 0, index + count, index))

    for expert in loop(count + 2):
        groups.starts[expert] = 0
    for row in loop(rows):
        tally = groups.starts + expert_of(row) + 2
        tally.store(tally.load() + 1)
    found = Variable(constant(0))
    for expert in loop(count):
        groups.chosen[expert + 1], own = -1, groups.starts[expert + 2]
        groups.chosen[found.value] = select(own > 0, expert, -1)
        found.value += select(own > 0, constant(1), 0)
        groups.starts[expert + 2] = own + groups.starts[expert + 1]
    for row in loop(rows):
        place = groups.starts + expert_of(row) + 1
        groups.order[place.load()] = row
        place.store(place.load() + 1)


def _runs(count: Value, widths: Sequence[int]) -> Iterator[tuple[Value, int]]:
    """Loop over `count` items in runs of each of the widths in turn, as many as fit."""
    first = Variable(constant(0))
    for width in widths:
        for start in loop(count - (width - 1), start=first.value, step=width):
            yield start, width
            first.value = start + width


def _block_of(
    experts: Experts, bits: int, row: Value, block: Value
) -> Callable[[Value, int], Value]:
    """What gives a number of a block's weights in float32, from a place in their row."""
    source, which = experts.data + row * experts.pitch, row * experts.blocks + block
    scale, zero = experts.scales[which], experts.zero_points[which].to(np.float32)
    prefetch(source + (block * experts.block >> int(bits == 4)) + _LOOK_AHEAD_BYTES)

    def weights(start: Value, count: int) -> Value:
        if bits == 8:
            levels = (source + start).load(count)
        else:  # Each byte becomes two, the low half first.
            pairs = (source + (start >> 1)).load(count // 2).to(np.uint16)
            levels = ((pairs | pairs << 4) & 0x0F0F).view(np.uint8)
        return (levels.to(np.int32).to(np.float32) - zero) * scale

    return weights


def _convert(experts: Experts, row: Value, depth: Value, room: Pointer) -> None:
    """Write a row of weights to `room` in float32, unless it is stored so."""
    source, lanes = experts.data + row * experts.pitch, instruction_set().lanes
    with when(experts.bits.equals(16)):
        for start, count in _runs(depth, (lanes, 1)):
            (room + start).store(as_float32((source.view(np.float16) + start).load(count)))
    for bits, least in (8, 1), (4, 2):
        with when(experts.bits.equals(bits)):
            for block in loop(experts.blocks):
                weights, first = _block_of(experts, bits, row, block), block * experts.block
                for start, count in _runs(experts.block, (2 * lanes, least)):
                    (room + first + start).store(weights(first + start, count))


def _dot_products(
    rows: list[Pointer], columns: list[Pointer], depth: Value
) -> list[list[Variable[Value]]]:
    lanes = instruction_set().lanes

    def add(sums: list[list[Variable[Value]]], start: Value, count: int) -> None:
        weights = [(column + start).load(count) for column in columns]
        for row, own in zip(rows, sums):
            x = (row + start).load(count)
            for weight, total in zip(weights, own):
                total.value = multiply_add(x, weight, total.value)

    vectors = [[Variable(constant(0, np.float32, lanes)) for _ in columns] for _ in rows]
    for start in loop(depth & -lanes, step=lanes):
        add(vectors, start, lanes)
    scalars = [[Variable(fold_lanes(x.value, Value.__add__)) for x in own] for own in vectors]
    for start in loop(depth, start=depth & -lanes):
        add(scalars, start, 1)
    return scalars


def _products_of_one_row(x: Pointer, experts: Experts, bits: int, rows: list[Value]) -> list[Value]:
    """The sums that `_dot_products` would give, with no weight stored. Blocks are whole vectors."""
    lanes = instruction_set().lanes
    sums = [Variable(constant(0, np.float32, lanes)) for _ in rows]
    for block in loop(experts.blocks):
        columns = [_block_of(experts, bits, row, block) for row in rows]
        for start in loop((block + 1) * experts.block, start=block * experts.block, step=lanes):
            values = (x + start).load(lanes)
            for weights, total in zip(columns, sums):
                total.value = multiply_add(values, weights(start, lanes), total.value)
    return [fold_lanes(total.value, Value.__add__) for total in sums]


@exact_kernel
def multiply_by_experts(
    task: Value,
    source: Pointer,
    target: Pointer,
    groups: Groups,
    experts: Experts,
    depth: Value,
    width: Value,
    band: Value,
    bands: Value,
    room: Pointer,
    room_pitch: Value,
) -> None:
    """`width` is the number of columns, and `room` holds `COLUMNS` rows of weights."""
    expert, first = groups.chosen[task // bands], task % bands * band
    height = 4 if instruction_set().registers >= 32 else 2
    has_whole_vectors = (experts.block % instruction_set().lanes).equals(0)
    has_whole_vectors &= depth.equals(experts.blocks * experts.block)
    with when(expert >= 0):
        order = groups.order + groups.starts[expert]
        count = groups.starts[expert + 1] - groups.starts[expert]
        is_direct = count.equals(1) & (experts.bits <= 8) & has_whole_vectors
        for left in loop(at_most(first + band, width), start=first, step=COLUMNS):
            # A last tile repeats the last column.
            places = [at_most(left + index, width - 1) for index in range(COLUMNS)]
            for bits in 4, 8:
                with when(is_direct & experts.bits.equals(bits)):
                    x, rows = source + order[0] * depth, [expert * width + x for x in places]
                    for place, value in zip(places, _products_of_one_row(x, experts, bits, rows)):
                        target[order[0] * width + place] = value
            with when(~is_direct):
                for index in loop(COLUMNS):
                    row = expert * width + at_most(left + index, width - 1)
                    _convert(experts, row, depth, room + index * room_pitch)
                stored = experts.data.view(np.float32) + expert * width * depth
                columns = [
                    select_pointer(
                        experts.bits.equals(32), stored + place * depth, room + index * room_pitch
                    )
                    for index, place in enumerate(places)
                ]
                for top, tall in _runs(count, (height, 1)):
                    rows = [order[top + index] for index in range(tall)]
                    sums = _dot_products([source + row * depth for row in rows], columns, depth)
                    for row, own in zip(rows, sums):
                        for place, total in zip(places, own):
                            target[row * width + place] = total.value
