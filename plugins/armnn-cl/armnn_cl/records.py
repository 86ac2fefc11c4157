"""Numbers as kernels read them, and their values at one call's sizes."""

import operator
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, pairwise
from typing import Any, NamedTuple, Self

from armnn_core.backend import sizes


class Record(NamedTuple):
    """A C struct or array: a format of the `struct` module, and numbers that may be open sizes."""

    format: str
    numbers: Sequence[Any] = ()

    @classmethod
    def of_ints(cls, numbers: Sequence[int]) -> Self:
        return cls(f"{len(numbers)}i", numbers)

    @classmethod
    def joined(cls, parts: Iterable["Record"]) -> Self:
        """The parts one after another, with no padding."""
        parts = list(parts)
        numbers = tuple(number for part in parts for number in part.numbers)
        return cls("".join(part.format for part in parts), numbers)

    @property
    def layout(self) -> struct.Struct:
        return struct.Struct(f"={self.format}")

    @property
    def is_open(self) -> bool:
        return sizes.is_open(*self.numbers)

    def packed(self) -> bytes:
        """The bytes of a record that is not open."""
        return self.layout.pack(*self.numbers)


class ListEvaluator:
    """`sizes.Evaluator` for several lists at once, so that what they share is computed once."""

    def __init__(self, lists: Sequence[Sequence[int]]) -> None:
        self._evaluate = sizes.Evaluator(chain.from_iterable(lists))
        self._slices = [slice(*ends) for ends in pairwise(accumulate(map(len, lists), initial=0))]
        self.symbols: Sequence[Any] = self._evaluate.symbols

    def __call__(self, values: sizes.Values) -> list[list[int]]:
        numbers = self._evaluate(values)
        return [numbers[part] for part in self._slices]


class Pool:
    """Lists of numbers with few open sizes among them, to find those that a new call changes."""

    def __init__(self, lists: Sequence[Sequence[Any]]) -> None:
        places: dict[Any, int] = {}
        self._lists = lists
        self._holes = [
            [(i, places.setdefault(x, len(places))) for i, x in enumerate(own) if sizes.is_open(x)]
            for own in lists
        ]
        self._users: list[set[int]] = [set() for _ in places]
        for number, holes in enumerate(self._holes):
            for _, place in holes:
                self._users[place].add(number)
        self.open_sizes = list(places)

    def changed(
        self, values: Sequence[int], before: Sequence[int] | None
    ) -> Iterator[tuple[int, list[Any]]]:
        """The number and content of each list that differs, given the values of `open_sizes`."""
        numbers: Iterable[int] = range(len(self._lists))
        if before is not None:
            numbers = set().union(*compress(self._users, map(operator.ne, values, before)))
        for number in numbers:
            content = list(self._lists[number])
            for position, place in self._holes[number]:
                content[position] = values[place]
            yield number, content
