"""Numbers as kernels read them."""

import struct
from collections.abc import Iterable, Sequence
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
