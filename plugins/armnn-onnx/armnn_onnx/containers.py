"""Sequences, maps and optionals. They exist while a graph is lowered: layers see their tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from armnn_core.compiler.parsing import Array, DType, Value, concatenate, stack, symbols_in

if TYPE_CHECKING:
    from .call import Call

Pattern: TypeAlias = tuple[int | None, ...]
"""The shape of several tensors, with None where they may differ."""
ABSENT = -1
"""In a pattern, an axis that some of the tensors may lack. It is their size there, too."""


def is_uniform(pattern: Pattern) -> bool:
    return None not in pattern and ABSENT not in pattern


@dataclass(frozen=True, eq=False)
class Listed:
    """A sequence whose length is known."""

    items: tuple[Value, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Packed:
    """A sequence whose length is open. It has had at least one tensor."""

    values: Value
    """All elements of all tensors, in a line."""
    shapes: Value
    """int64 [length, rank]."""
    pattern: Pattern

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def length(self) -> int:
        return self.shapes.shape[0]

    @property
    def counts(self) -> Value:
        """The elements of each tensor, as [length, 1]."""
        return (abs(self.shapes) if ABSENT in self.pattern else self.shapes).reduce("product", [1])


@dataclass(frozen=True, eq=False)
class Maybe:
    """An optional. Where it is not `present`, its content means nothing."""

    present: Value
    content: Value | Listed | Packed | None


@dataclass(frozen=True, eq=False)
class Mapped:
    """A map, as two lists of one length."""

    keys: Value
    values: Value


@dataclass(frozen=True, eq=False)
class Zipped:
    """A sequence of maps: one from `keys` to each of `rows`."""

    keys: Array
    rows: Value


Item: TypeAlias = Value | Listed | Packed | Maybe | Mapped | Zipped


@dataclass(frozen=True)
class Layout:
    """How the items at one place of a branch or a loop are held in tensors."""

    optional: bool = False
    sequence: bool = False
    dtype: DType | None = None
    """None while all of them have been empty optionals."""
    pattern: Pattern | None = None
    """None while there has been no tensor in any."""

    @classmethod
    def of(cls, call: Call, item: Item | None) -> Layout:
        match item:
            case None:
                return cls()
            case Mapped() | Zipped():
                raise call.unsupported("maps in branches and loops")
            case Maybe():
                inner = cls.of(call, item.content)
                return cls(True, inner.sequence, inner.dtype, inner.pattern)
            case Packed():
                return cls(False, True, item.dtype, item.pattern)
            case Listed():
                layout = cls(False, True, item.dtype)
                for x in item.items:
                    layout = layout.joined(call, cls(False, True, x.dtype, x.shape))
                return layout
        return cls(False, False, item.dtype, item.shape)

    @property
    def is_tensor(self) -> bool:
        return not (self.optional or self.sequence)

    def without_symbols_after(self, serial: int) -> Layout:
        """Those that were made while a body was lowered have no value outside it."""
        if self.pattern is None:
            return self
        inner = [any(x.serial > serial for x in symbols_in(size)) for size in self.pattern]
        return replace(self, pattern=tuple(None if x else n for x, n in zip(inner, self.pattern)))

    def joined(self, call: Call, other: Layout) -> Layout:
        """The layout that holds the items of both."""
        if self.dtype is not None and other.dtype is not None:
            fits = (self.sequence, self.dtype) == (other.sequence, other.dtype)
            call.require(fits, "the values that it gives at one place differ in type")
        pattern = other.pattern if self.pattern is None else self.pattern
        if self.pattern is not None and other.pattern is not None:
            if len(self.pattern) != len(other.pattern) and not self.sequence:
                raise call.unsupported("tensors of different ranks in one optional")
            pairs = zip_longest(self.pattern, other.pattern, fillvalue=ABSENT)
            pattern = tuple(ABSENT if ABSENT in (m, n) else m if m == n else None for m, n in pairs)
        dtype = other.dtype if self.dtype is None else self.dtype
        return Layout(
            self.optional or other.optional, self.sequence or other.sequence, dtype, pattern
        )

    def tensors(self, call: Call, item: Item | None) -> list[Value]:
        """An item that is not there gets empty ones."""
        flags = []
        if self.optional:
            flags = [item.present if isinstance(item, Maybe) else call.constant(item is not None)]
        content = item.content if isinstance(item, Maybe) else item
        if self.dtype is None or self.pattern is None:
            return flags
        if not self.sequence:
            empty = [0 if size is None else size for size in self.pattern]
            return [
                *flags,
                content if isinstance(content, Value) else call.full(empty, 0, self.dtype),
            ]
        assert isinstance(content, Listed | Packed | None)
        sequence = packed(call, content or Listed((), self.dtype), self.pattern)
        return [*flags, sequence.values, sequence.shapes]

    def item(self, tensors: Iterator[Value]) -> Item:
        """The inverse of `tensors`. It takes as many as it needs."""
        present = next(tensors) if self.optional else None
        content: Value | Listed | Packed | None = None
        if self.pattern is not None:
            content = (
                Packed(next(tensors), next(tensors), self.pattern)
                if self.sequence
                else next(tensors)
            )
        elif self.dtype is not None:
            content = Listed((), self.dtype)
        if present:
            return Maybe(present, content)
        assert content
        return content


def packed(call: Call, sequence: Listed | Packed, pattern: Pattern) -> Packed:
    """For a `pattern` that all its tensors have."""
    if isinstance(sequence, Packed):
        added = len(pattern) - len(sequence.pattern)
        shapes = sequence.shapes.pad_axis(1, 0, added, call.constant(ABSENT, np.int64))
        return Packed(sequence.values, shapes, pattern)
    if not sequence.items:
        shapes = call.full((0, len(pattern)), 0, np.int64)
        return Packed(call.full([0], 0, sequence.dtype), shapes, pattern)
    values = concatenate([x.reshape(math.prod(x.shape)) for x in sequence.items], 0)
    rows = [call.numbers(x.shape + (ABSENT,) * (len(pattern) - x.rank)) for x in sequence.items]
    return Packed(values, stack(rows, 0), pattern)


def tensors_of(call: Call, items: Sequence[Item], what: str) -> list[Value]:
    values = [x for x in items if isinstance(x, Value)]
    call.require(len(values) == len(items), f"{what} must be tensors")
    return values
