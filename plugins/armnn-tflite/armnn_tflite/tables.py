"""Reads any flatbuffer by a description of its tables, and trusts none of its counts or offsets.

A table starts with the distance back to its index, which lists where each field lies within it, or
0 for one that is left out. Vectors, strings and other tables are reached through a further offset.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from armnn_core import ParseException
from armnn_core.compiler.parsing import Array

Schema: TypeAlias = Mapping[str, Mapping[str, Any]]
DAMAGE = (struct.error, TypeError, ValueError, IndexError, OverflowError)
"""What reading raises if an offset leaves the data."""

# Tables may share their vectors, so a small file could describe a vast model. Real ones do not.
_MAX_READS_PER_BYTE = 8
_NUMBERS = {code: struct.Struct(f"<{code}").unpack_from for code in "bBHiIqQf"}
_OFFSET = _NUMBERS["I"]


def describe(**tables: str) -> Schema:
    """Each table is given as its fields in order, as far as they are read: "name:kind name:kind".

    A kind is a number's `struct` code, "string", a table's name, one of those in brackets for a
    vector, or an enum's names with bars between them. A union takes two fields: "x_type", an enum
    of the names of tables, and then "x:union".
    """

    def parsed(kind: str) -> Any:
        return [kind[1:-1]] if kind[0] == "[" else tuple(kind.split("|")) if "|" in kind else kind

    return {
        table: {name: parsed(kind) for name, kind in (x.split(":") for x in fields.split())}
        for table, fields in tables.items()
    }


class Flatbuffer:
    def __init__(self, data: Any, schema: Schema) -> None:
        self.data, self.schema = data, schema
        self._allowance = _MAX_READS_PER_BYTE * len(data)

    def read(self, kind: Any, position: int = 0) -> Any:
        """The value at `position`; by default, the root table. Vectors of numbers are views."""
        if isinstance(kind, tuple):
            number = self.data[position]
            return kind[number] if number < len(kind) else str(number)
        if isinstance(kind, str) and kind in _NUMBERS:
            return _NUMBERS[kind](self.data, position)[0]
        start = position + _OFFSET(self.data, position)[0]
        if kind == "string":
            return self.read(["B"], position).tobytes().decode(errors="replace")
        if isinstance(kind, str):
            self.spend(8)
            return Table(self, kind, start)
        (count,) = _OFFSET(self.data, start)
        if count > len(self.data):
            raise ValueError("a vector is longer than the file")
        if kind[0] not in _NUMBERS:
            return _Vector(self, kind[0], range(start + 4, start + 4 + 4 * count, 4))
        numbers = np.frombuffer(self.data, f"<{kind[0]}", count, start + 4)
        self.spend(4 + numbers.nbytes)
        return numbers

    def payload(self, inline: Array, offset: int, size: int) -> Array:
        """In a file of over 2 GiB, bytes are not inline: they follow, at an `offset` above 1."""
        if offset <= 1:
            return inline
        following = np.frombuffer(self.data, np.uint8, size, offset)
        self.spend(size)
        return following

    def spend(self, byte_count: int) -> None:
        self._allowance -= byte_count
        if self._allowance < 0:
            raise ParseException("the file is corrupt: its tables describe far more than it holds")


class Table:
    """`table["field"]` reads a field. One that is left out is 0, empty, or for a table None."""

    def __init__(self, source: Flatbuffer, kind: str, position: int) -> None:
        data, self._kinds = source.data, source.schema.get(kind, {})
        if (index := position - _NUMBERS["i"](data, position)[0]) < 0:
            raise ValueError("a table's index lies before the file")
        count = min(max(_NUMBERS["H"](data, index)[0] // 2 - 2, 0), len(self._kinds))
        offsets = zip(self._kinds, struct.unpack_from(f"<{count}H", data, index + 4))
        self.source, self.position = source, position
        self.present = {name: position + x for name, x in offsets if x}
        """Where each field is that has been written."""

    def __getitem__(self, field: str) -> Any:
        kind = self._kinds[field]
        if field in self.present:
            kind = self[f"{field}_type"] if kind == "union" else kind
            return self.source.read(kind, self.present[field])
        if isinstance(kind, tuple):
            return kind[0]
        if isinstance(kind, list):
            return np.empty(0, f"<{kind[0]}") if kind[0] in _NUMBERS else ()
        return 0 if kind in _NUMBERS else "" if kind == "string" else None


class _Vector(Sequence[Any]):
    """Of tables or strings, which are read as they are asked for."""

    def __init__(self, source: Flatbuffer, kind: str, positions: range) -> None:
        self._source, self._kind, self._positions = source, kind, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        return self._source.read(self._kind, self._positions[index])

    def __iter__(self) -> Any:
        return (self._source.read(self._kind, position) for position in self._positions)


def unpacked(value: Any) -> Any:
    """A table, or any other value, as dicts and lists."""
    if isinstance(value, Table):
        return {field: unpacked(value[field]) for field in value.present}
    if isinstance(value, _Vector):
        return list(map(unpacked, value))
    return value.tolist() if isinstance(value, np.ndarray) else value
