"""Takes the data of large tensors out of a file's protobuf message, before that is parsed.

Protobuf needs all the bytes at once and copies them, which would hold every weight three times.
So this walks the wire format, in which a message is a list of (tag, value) and a nested message is
a length followed by that many bytes. The data stays in the file, and a token takes its place.
"""

import io
import os
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError

# For each message that can hold a tensor: the numbers of the fields that lead to one.
_NESTED = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse tensor"},
    "sparse tensor": {1: "tensor", 2: "tensor"},
}
# The fields of a tensor whose bytes are those of an array. A packed list of floats is one too.
_RAW_DATA = 9
_DATA_FIELDS = {4: "float_data", _RAW_DATA: "raw_data", 10: "double_data"}
# A message with one of these has no such data. Each element is a field, and a forest has millions.
_LISTS = {"attribute": (7, 8, 9), "tensor": (6,)}

_VARINT, _DELIMITED = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}
_LARGE_BYTES = 4096
_MAX_DEPTH = 100  # Protobuf's own.
_TOKEN_BYTES = 16


class Span(NamedTuple):
    """Where the value of one of a tensor's fields lies in the file."""

    field: str
    start: int
    length: int


class _Field(NamedTuple):
    number: int
    start: int
    length: int
    end: int


def without_tensor_data(file: BinaryIO) -> tuple[bytes, dict[bytes, Span]]:
    """The ModelProto with tokens as the `raw_data` of large tensors, and what each stands for."""
    spans: dict[bytes, Span] = {}

    def shortened(kind: str, start: int, end: int, depth: int) -> bytes:
        if depth > _MAX_DEPTH:
            raise DecodeError
        fields = _fields(file, kind, start, end)
        data = [x for x in fields if kind == "tensor" and x.number in _DATA_FIELDS]
        parts, nested = [], _NESTED.get(kind, {})
        for field in fields:
            if field.length <= _LARGE_BYTES:
                continue
            if field.number in nested:
                number = field.number
                value = shortened(nested[number], field.end - field.length, field.end, depth + 1)
            elif data == [field]:  # A list may come in several parts, which protobuf then joins.
                number, value = (
                    _RAW_DATA,
                    os.urandom(_TOKEN_BYTES),
                )  # No file can guess it.
                spans[value] = Span(
                    _DATA_FIELDS[field.number], field.end - field.length, field.length
                )
            else:
                continue
            parts += [_read(file, start, field.start), _header(number, len(value)), value]
            start = field.end
        return b"".join([*parts, _read(file, start, end)])

    return shortened("model", 0, file.seek(0, io.SEEK_END), 0), spans


def _fields(file: BinaryIO, kind: str, start: int, end: int) -> list[_Field]:
    """The fields of a message that are large, or that may be a part of a tensor's data."""
    fields = []
    file.seek(start)
    while start < end:
        number, wire_type = divmod(_varint(file), 8)
        if number in _LISTS.get(kind, ()):
            return []
        if wire_type == _VARINT:
            _varint(file)
        elif wire_type != _DELIMITED and wire_type not in _FIXED_LENGTHS:
            return []  # Protobuf is left to judge it.
        length = _varint(file) if wire_type == _DELIMITED else _FIXED_LENGTHS.get(wire_type, 0)
        if length > end - start or (stop := file.seek(length, io.SEEK_CUR)) > end:
            raise DecodeError
        if length > _LARGE_BYTES or number in _DATA_FIELDS:
            fields.append(_Field(number, start, length, stop))
        start = stop
    return fields


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _varint(file: BinaryIO) -> int:
    """Seven bits a byte, lowest first. The top bit says that more follow."""
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError


def _header(number: int, length: int) -> bytes:
    """The tag and the length of a delimited field."""
    encoded = bytearray()
    for value in 8 * number + _DELIMITED, length:
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)
