"""The walk over the rows of tensors of any rank, and over the vectors of a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from armnn_neon.simd import (
    Operand,
    Value,
    Variable,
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
    """The widths to fall back on where a length does not fill a vector."""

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
        assert not self.narrower, "several widths need `fitted` or `blocks`"
        if self.count is None:
            return covering(length, self.lanes)
        return iter([constant(0), length - self.lanes][: self.count])


@cache
def ladder(widest: int, ratio: int = 4, narrowest: int = 1) -> Vectors:
    """Vectors for any length. Each width is another copy of the code, so they are `ratio` apart."""
    widths = [widest]
    while widths[-1] > narrowest:
        widths.append(max(widths[-1] // ratio, narrowest))
    return Vectors(widest, narrower=tuple(widths[1:]))


class Grid(NamedTuple):
    """Rows along two or more axes, cut into bands. A task is one part of each row of a band."""

    axes: Any
    """For each, from the innermost: its size, and each tensor's stride along it."""
    height: Any
    """The rows in all."""
    columns: Any
    band: Any
    """The rows of a band."""
    parts: Any
    part: Any
    """The columns of a part."""

    def span(self, task: Value, lanes: Operand) -> tuple[Value, Value]:
        """The task's first column, and how many it has: at least `lanes`, or all."""
        first = at_most(task % self.parts * self.part, at_least(self.columns - lanes, 0))
        return first, at_most(self.part, self.columns - first)

    def planes(self, task: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over the task's runs along the innermost axis: a plane, a first row and a stop."""
        first, height = task // self.parts * self.band, self.axes[0]
        stop = at_most(first + self.band, self.height)
        for plane in loop((stop - 1) // height + 1, start=first // height, nonempty=True):
            top = plane * height
            yield plane, at_least(first - top, 0), at_most(stop - top, height)

    def offsets(self, plane: Value, tensors: Sequence[Operand], count: Operand) -> list[Value]:
        """Where a plane starts in some of the grid's `count` tensors."""
        rest, offsets = Variable(plane), [Variable(constant(0)) for _ in tensors]
        outermost = self.axes.count - (count + 1)
        for axis in loop(outermost, start=count + 1, step=count + 1):
            index, rest.value = rest.value % self.axes[axis], rest.value // self.axes[axis]
            for offset, tensor in zip(offsets, tensors):
                offset.value += index * self.axes[axis + 1 + tensor]
        strides = (self.axes[outermost + 1 + tensor] for tensor in tensors)
        return [offset.value + rest.value * stride for offset, stride in zip(offsets, strides)]

    def rows(self, task: Value, count: int) -> Iterator[list[Value]]:
        """Loop over the task's rows, with their offsets in each of the grid's `count` tensors."""
        strides = [self.axes[1 + tensor] for tensor in range(count)]
        for plane, first, stop in self.planes(task):
            offsets = self.offsets(plane, range(count), count)
            for row in loop(stop, start=first, nonempty=True):
                yield [offset + row * stride for offset, stride in zip(offsets, strides)]
