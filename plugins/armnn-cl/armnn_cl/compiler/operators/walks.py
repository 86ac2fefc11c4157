"""Strided walks, as the tables that walk.cl reads."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from armnn_core.backend import sizes

from ..launch import Divisor
from ..records import Record

WIDEST_WORD = 16


class Axis(NamedTuple):
    """An axis of a walk over two arrays, and how far one step along it moves in each."""

    size: int
    first_stride: int = 0
    second_stride: int = 0


def walk_table(axes: Sequence[Axis], rank: int = 0) -> Record:
    """Rows of ``walk_axis``, filled up to ``rank`` with axes that go nowhere."""
    padded = [*reversed(axes), *[Axis(1)] * (rank - len(axes))]
    rows = ((Divisor(size).record(), Record.of_ints(strides)) for size, *strides in padded)
    return Record.joined(part for row in rows for part in row)


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same walk with as few axes as can be told to do."""
    result: list[Axis] = []
    for size, first, second in axes:
        if result and result[-1][1:] == (size * first, size * second):
            result.append(Axis(result.pop().size * size, first, second))
        elif size != 1:
            result.append(Axis(size, first, second))
    return result


def c_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def word_elements(itemsize: int, counts: Iterable[int]) -> int:
    """The most elements that can move as one word, if a word must divide each of ``counts``."""
    return math.gcd(WIDEST_WORD // itemsize, *map(sizes.known_factor, counts))
