"""The walk over the rows of tensors of any rank, and over the vectors of a row."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from armnn_neon.simd import (
    Value,
    at_least,
    at_most,
    branch,
    constant,
    covering,
    loop,
)


@dataclass(frozen=True)
class Vectors:
    """How vectors cover a run of elements. The last one may overlap the one before it."""

    lanes: int
    count: int | None = None
    """1 or 2, for runs so short that a loop would cost more than its body."""
    narrower: tuple[int, ...] = ()
    """For an open length, the widths to fall back on where it does not fill a vector."""

    def fitted(self, length: Value) -> Iterator["Vectors"]:
        """Branch to the widest vectors that `length` fills."""
        if not self.narrower:
            yield self
            return
        for fills in branch(length >= self.lanes):
            rest = Vectors(self.narrower[0], narrower=self.narrower[1:])
            yield from (Vectors(self.lanes) if fills else rest).fitted(length)

    def widths(self, length: Value) -> Iterator[int]:
        """As `fitted`, for a kernel that needs only their lanes."""
        return (vectors.lanes for vectors in self.fitted(length))

    def blocks(self, length: Value) -> Iterator[tuple[Value, int]]:
        """Loop over the start and the lanes of each vector."""
        for vectors in self.fitted(length):
            for start in vectors.starts(length):
                yield start, vectors.lanes

    def starts(self, length: Value) -> Iterator[Value]:
        assert not self.narrower, "an open length needs `fitted` or `blocks`"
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
        """The task's first column, and how many it has: at least `lanes`, or all."""
        first = at_most(task % self.parts * self.part, at_least(self.columns - lanes, 0))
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
