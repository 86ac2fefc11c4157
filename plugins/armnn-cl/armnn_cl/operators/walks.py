"""Strided walks, as the tables that walk.cl reads."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from armnn_core.backend import Array

from ..launch import Divisor

WIDEST_WORD = 16


class Axis(NamedTuple):
    """An axis of a walk over two arrays, and how far one step along it moves in each."""

    size: int
    first_stride: int = 0
    second_stride: int = 0


def walk_table(axes: Sequence[Axis], rank: int = 0) -> Array:
    """int32 rows of ``walk_axis``, filled up to ``rank`` with axes that go nowhere."""
    padded = [*reversed(axes), *[Axis(1)] * (rank - len(axes))]
    rows = [[*np.frombuffer(Divisor(size).packed(), np.int32), *steps] for size, *steps in padded]
    return np.array(rows, np.int32)


def word_elements(itemsize: int, counts: Iterable[int]) -> int:
    """The most elements that can move as one word, if a word must divide each of ``counts``."""
    return math.gcd(WIDEST_WORD // itemsize, *counts)
