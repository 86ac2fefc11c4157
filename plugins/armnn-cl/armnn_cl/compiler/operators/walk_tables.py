"""Walks over two tensors, as the tables that walk.cl reads."""

import math
from collections.abc import Iterable, Sequence

from armnn_core.backend import sizes, walks

from ..launch import Divisor
from ..records import Record

WIDEST_WORD = 16


def walk_table(axes: Sequence[walks.Axis], rank: int = 0) -> Record:
    """Rows of ``walk_axis``, filled up to ``rank`` with axes that go nowhere."""
    padded = [*reversed(axes), *[walks.Axis(1, (0, 0))] * (rank - len(axes))]
    rows = ((Divisor(size).record(), Record.of_ints(strides)) for size, strides in padded)
    return Record.joined(part for row in rows for part in row)


def word_elements(itemsize: int, counts: Iterable[int]) -> int:
    """The most elements that can move as one word, if a word must divide each of ``counts``."""
    return math.gcd(WIDEST_WORD // itemsize, *map(sizes.known_factor, counts))
