"""A finished plan, as immutable data. It has segments and offsets in place of addresses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armnn_core.backend import sizes
from armnn_neon.runtime.images import Image

Words = NDArray[np.int64]

# What a field's number is an offset into. Tables follow these, then constants, then routines.
NUMBER, ARENA, FAULTS = range(3)
FIRST_TABLE = 3

ZERO = 0
"""The position of 0 among a schedule's numbers."""


class TableCall(NamedTuple):
    """`function(*arguments)` gives a table. Its `open` arguments are positions of numbers."""

    function: Callable[..., NDArray[Any]]
    arguments: tuple[Any, ...]
    open: tuple[int, ...]


class Repeat(NamedTuple):
    """Consecutive steps that run for `part` of `whole` items at a time."""

    steps: range
    whole: int
    part: int
    strides: Words
    """For each of their fields, what is added to it for each item."""


class Upgrade(NamedTuple):
    """Steps that change to specialised kernels together, and those that are then `needless`."""

    steps: tuple[int, ...]
    keys: tuple[str, ...]
    """For each of the steps, the key of its specialised kernel in the cache."""
    needless: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """Every quantity is a position among the numbers, which `numbers` gives for a call's sizes."""

    processor: str
    """The name of the one that it was made for."""
    images: tuple[Image, ...]
    routines: int
    """So many of the images, from the first, have their addresses in fields."""
    dispatch: tuple[Image, ...]
    """The function that runs the steps and, for several threads, that of a worker."""
    fixed: Words
    open: sizes.Evaluator
    functions: Words
    """For each step, the position of its kernel among the `images`."""
    starts: Words
    """For each step, its first field; and then the count of all fields."""
    tasks: Words
    threads: Words
    labels: tuple[Any, ...]
    """For each step, the positions in the subgraph of the layers that it computes."""
    fields: Words
    segments: Words
    places: Words
    """For each field, -1 or one of the caller's arrays: twice its position, plus 1 if output."""
    tables: tuple[TableCall, ...]
    constants: tuple[NDArray[np.uint8], ...]
    repeats: tuple[Repeat, ...]
    arena_bytes: int
    scratch_bytes: int
    """For each thread."""
    most_threads: int
    checks: tuple[tuple[str, str], ...]
    """For each check, its layer and the format of its message."""
    upgrades: tuple[Upgrade, ...]
    recipes: Mapping[str, bytes]
    """For each key of the upgrades, the pickled variant. Only the compiler opens it."""
    kept: tuple[object, ...]
    """What later programs can share only while it lives."""

    def numbers(self, values: sizes.Values) -> Words:
        """The fixed numbers, then the open ones."""
        return np.concatenate([self.fixed, np.array(self.open(values), np.int64)])
