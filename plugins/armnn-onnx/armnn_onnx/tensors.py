"""Element types, and the data of tensors inside and beside the file."""

import math
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any, BinaryIO

import numpy as np

from armnn_core import Limits, ParseException, TensorInfo
from armnn_core.compiler.parsing import STRING, Array, DataFiles, DType, constant, read_bytes

from .graph import Narrow, Unsupported
from .narrow_types import BY_NUMBER
from .wire import Span

# By their numbers in the format.
DTYPES: dict[int, DType] = {
    number: np.dtype(code)
    for number, code in {
        1: "f4",
        10: "f2",
        11: "f8",
        9: "?",
        3: "i1",
        5: "i2",
        6: "i4",
        7: "i8",
        2: "u1",
        4: "u2",
        12: "u4",
        13: "u8",
        8: "O",
    }.items()
}
_OTHER_TYPES = {
    14: "complex64",
    15: "complex128",
    27: "float6e2m3",
    28: "float6e3m2",
}
# Where a tensor without raw data keeps its values. All other dtypes are in `int32_data`.
_FIELDS = {
    "float32": "float_data",
    "float64": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_EXTERNAL = 1


def element_type(number: int) -> DType | Unsupported:
    if number in DTYPES:
        return DTYPES[number]
    if number in BY_NUMBER:
        return BY_NUMBER[number].dtype
    return Unsupported(f"{_OTHER_TYPES.get(number, f'element type {number}')} tensors")


def text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def strings(fields: Iterable[bytes]) -> tuple[str, ...]:
    """Those that are data, not names. Repeats are shared: a forest has a million of them."""
    return tuple(map(cache(partial(bytes.decode, errors="surrogateescape")), fields))


class TensorReader:
    """Turns TensorProtos into arrays. `spans` say what data was left in the open `file`.

    `supplied` has the bytes of external files that are in memory, by their locations.
    """

    def __init__(
        self,
        limits: Limits,
        data_files: DataFiles,
        file: BinaryIO,
        spans: Mapping[bytes, Span],
        supplied: Mapping[str, Array],
    ) -> None:
        self._limits = limits
        self._data_files, self._file, self._spans = data_files, file, spans
        self._supplied = supplied

    def weight(self, proto: Any) -> Array | Narrow | Unsupported:
        """As `dense`, for a constant, which may have a narrow type."""
        if proto.data_type not in BY_NUMBER:
            return self.dense(proto)
        name, (type_name, bits, dtype) = text(proto.name), BY_NUMBER[proto.data_type]
        info = TensorInfo(self._checked_shape(name, proto.dims, np.dtype(dtype)), dtype)
        words = np.dtype(np.uint16 if bits == 16 else np.uint8)
        content = self._content(name, proto, info, -(-info.size * bits // 8), words)
        return Narrow(type_name, info, constant(content, name=name))

    def dense(self, proto: Any) -> Array | Unsupported:
        name, dtype = text(proto.name), element_type(proto.data_type)
        if isinstance(dtype, Unsupported):
            return dtype
        if proto.data_type in BY_NUMBER:
            return Unsupported(f"sparse tensors and lists of {dtype}")
        shape = self._checked_shape(name, proto.dims, dtype)
        info = TensorInfo(shape, dtype)
        if dtype == STRING:
            if (count := len(proto.string_data)) != info.size:
                raise ParseException(f'tensor "{name}" has {count} strings, but is {info}')
            return np.array(strings(proto.string_data), STRING).reshape(shape)
        words = np.dtype(np.uint16) if dtype == np.float16 else dtype
        content = self._content(name, proto, info, info.nbytes, words)
        return (content.astype(bool) if dtype.kind == "b" else content.view(dtype)).reshape(shape)

    def _content(self, name: str, proto: Any, info: TensorInfo, size: int, words: DType) -> Array:
        """`size` bytes. Without raw data, they are listed as numbers of the dtype `words`."""
        field = _FIELDS.get(words.name, "int32_data")
        if proto.data_location == _EXTERNAL:
            content = self._external(name, proto.external_data, size)
        elif proto.HasField("raw_data"):
            content = self._raw(proto.raw_data, field)
        else:
            content = np.array(getattr(proto, field)).astype(words).view(np.uint8)
        if content.nbytes != size:
            self._limits.check_tensor(name, info)
            raise ParseException(
                f'tensor "{name}" has {content.nbytes} bytes of data, but {info} takes {size}'
            )
        return content

    def sparse(self, proto: Any) -> Array | Unsupported:
        name = text(proto.values.name)
        values, indices = self.dense(proto.values), self.dense(proto.indices)
        if isinstance(values, Unsupported):
            return values
        shape = self._checked_shape(name, proto.dims, values.dtype)
        self._limits.check_tensor(name, TensorInfo(shape, values.dtype))
        fault = ParseException(f'the indices of sparse tensor "{name}" do not fit shape {shape}')
        if isinstance(indices, Unsupported) or indices.dtype != np.int64 or values.ndim != 1:
            raise fault
        extents = shape if indices.ndim == 2 else (math.prod(shape),)
        if (
            indices.shape not in (values.shape, (values.size, len(shape)))
            or not shape
            or np.any((indices < 0) | (indices >= extents))
        ):
            raise fault
        result = np.zeros(extents, values.dtype)
        result[*indices.reshape(values.size, len(extents)).T] = values
        return result.reshape(shape)

    def _checked_shape(self, name: str, dims: Any, dtype: DType) -> tuple[int, ...]:
        shape = tuple(dims)
        if any(size < 0 for size in shape):
            raise ParseException(f'tensor "{name}" has a negative size in its shape {shape}')
        self._limits.check_weights(name, TensorInfo(shape, dtype))
        return shape

    def _raw(self, data: bytes, field: str) -> Array:
        """The bytes of `raw_data`, or those that it stands for. A list must be in `field`."""
        if not (span := self._spans.get(data)):
            return np.frombuffer(data, np.uint8)
        length = span.length if span.field in ("raw_data", field) else 0
        return read_bytes(self._file, span.start, length)

    def _external(self, name: str, entries: Any, size: int) -> Array:
        fields = {text(entry.key): text(entry.value) for entry in entries}
        location = fields.get("location", "")
        try:
            start, length = int(fields.get("offset", 0)), int(fields.get("length", size))
        except ValueError as error:
            raise ParseException(f'the data of tensor "{name}" cannot be read: {error}') from None
        if (data := self._supplied.get(location)) is not None:
            return data[start : start + length] if start >= 0 else data[:0]
        return self._data_files.read(name, location, start, length)
