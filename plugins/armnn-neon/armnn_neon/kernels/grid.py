"""The walk over the rows of tensors of any rank, and over the vectors of a row."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from armnn_neon.simd import Value, at_least, at_most, constant, covering, lanes_within, loop


@dataclass(frozen=True)
class Vectors:
    """How vectors cover a run of elements. The last one may overlap the one before it."""

    lanes: int
    count: int | None = None
    """1 or 2, for runs so short that a loop would cost more than its body."""

    @classmethod
    def covering(cls, length: int, widest: int) -> Self:
        lanes = lanes_within(length, widest)
        return cls(lanes, -(-length // lanes) if length <= 2 * lanes else None)

    def starts(self, length: Value) -> Iterator[Value]:
        if self.count is None:
            return covering(length, self.lanes)
        return iter([constant(0), length - self.lanes][: self.count])


class Grid(NamedTuple):
    """Rows along two or more axes, cut into bands. A task is one part of each row of a band."""

    sizes: tuple[Any, ...]
    columns: Any
    band: Any
    """The rows of a band."""
    parts: Any
    part: Any
    """The columns of a part."""

    def span(self, task: Value, lanes: int) -> tuple[Value, Value]:
        """The task's first column, and how many it has: never fewer than `lanes`."""
        first = at_most(task % self.parts * self.part, self.columns - lanes)
        return first, at_most(self.part, self.columns - first)

    def rows(self, task: Value, *strides: Sequence[Value]) -> Iterator[list[Value]]:
        """Loop over the task's rows, with their offsets in tensors of these strides."""
        first, height = task // self.parts * self.band, self.sizes[-1]
        stop = at_most(first + self.band, math.prod(self.sizes))
        for plane in loop((stop - 1) // height + 1, start=first // height, nonempty=True):
            indices = [plane]
            for size in self.sizes[-2:0:-1]:
                indices[:1] = indices[0] // size, indices[0] % size
            top = plane * height
            rows = loop(at_most(stop - top, height), start=at_least(first - top, 0), nonempty=True)
            for row in rows:
                terms = (zip([*indices, row], steps) for steps in strides)
                yield [sum((i * step for i, step in pairs), constant(0)) for pairs in terms]
