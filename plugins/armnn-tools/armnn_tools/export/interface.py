"""The structures of the C header, as the library lays them out."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from armnn_core import TensorInfo, UnsupportedOperatorException
from armnn_neon.runtime.records import words

MAX_RANK = 8
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64"),
)
"""In the order of `armnn_dtype`."""

OPTIONS = words("threads", "arena", "arena_size")
TENSOR = np.dtype([("data", np.int64), ("size", np.int64), ("shape", np.int64, MAX_RANK)])
TENSOR_INFO = np.dtype(
    [
        ("name", np.int64),
        ("dtype", np.int32),
        ("rank", np.int32),
        ("shape", np.int64, MAX_RANK),
        ("max_shape", np.int64, MAX_RANK),
        ("max_size", np.int64),
        ("scales", np.int64),
        ("zero_points", np.int64),
        ("scale_count", np.int32),
        ("scale_axis", np.int32),
    ]
)


class Status(IntEnum):
    """`armnn_status`."""

    OK = 0
    BAD_ARGUMENT = 1
    BAD_SHAPE = 2
    BAD_SIZE = 3
    BAD_DATA = 4
    OVER_LIMIT = 5
    NO_MEMORY = 6
    NO_THREADS = 7
    WRONG_PROCESSOR = 8


def offset_in(record: np.dtype[Any], field: str) -> int:
    assert record.fields
    return int(record.fields[field][1])


class Port(NamedTuple):
    """An input or an output of a library."""

    name: str
    info: TensorInfo
    sizes: tuple[tuple[int, int], ...]
    """For each axis, no size lies outside these."""

    @property
    def shape(self) -> list[int]:
        """With -1 for an open size."""
        return [low if low == high else -1 for low, high in self.sizes]

    @property
    def max_shape(self) -> list[int]:
        return [max(high, 0) for _, high in self.sizes]

    @property
    def max_size(self) -> int:
        return math.prod(self.max_shape) * self.info.dtype.itemsize

    def joined(self, other: Port) -> Port:
        """The output of either of two executables."""
        if len(self.sizes) != len(other.sizes):
            raise UnsupportedOperatorException(
                f'the rank of output "{self.name}" depends on open sizes; fix those'
            )
        ends = zip(self.sizes, other.sizes)
        return self._replace(sizes=tuple((min(*x, *y), max(*x, *y)) for x, y in ends))
