"""A kernel launch as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

from armnn_core.backend import Array

# Kernels index with int, and may look a few tiles past the last element before they check.
MOST_ELEMENTS = 2**31 - 2**20

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.bool_): "uchar",
    np.dtype(np.int8): "char",
    np.dtype(np.uint8): "uchar",
    np.dtype(np.int16): "short",
    np.dtype(np.uint16): "ushort",
    np.dtype(np.int32): "int",
    np.dtype(np.uint32): "uint",
    np.dtype(np.int64): "long",
    np.dtype(np.uint64): "ulong",
    np.dtype(np.float16): "half",
    np.dtype(np.float32): "float",
}


class Region(NamedTuple):
    """Where a storage lies. Not a sub-buffer: NVIDIA's driver can crash when it releases those."""

    memory: cl.Buffer
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Storage:
    """Bytes on the device. They lie in the arena, which is placed later, or in ``region``."""

    size: int
    region: Region | None = None
    """For constants that plans share."""
    content: Array | None = None
    """For a constant in the arena."""


class Buffer(NamedTuple):
    """Storage as a kernel sees it: a flat array of one type, aligned to 16 bytes."""

    storage: Storage
    dtype: np.dtype[Any]

    @classmethod
    def empty(cls, count: int, dtype: DTypeLike) -> "Buffer":
        return cls(Storage(count * np.dtype(dtype).itemsize), np.dtype(dtype))

    def view(self, dtype: DTypeLike) -> "Buffer":
        return Buffer(self.storage, np.dtype(dtype))


class Specialized(NamedTuple):
    """An int that is a compile-time constant on GPUs and an argument on CPU drivers."""

    value: int


class Divisor(NamedTuple):
    """A positive int that a kernel divides by: ``divide(n, name)``, ``name.value``."""

    value: int

    def packed(self) -> bytes:
        """The fields of ``divisor`` in prelude.cl: n / value = (hi(n * magic) + n) >> shift."""
        value = max(self.value, 1)
        shift = (value - 1).bit_length()
        magic = (((1 << shift) - value) << 32) // value + 1
        return np.array([value, magic, shift], np.uint32).tobytes()


Value = int | float | np.generic | Specialized | Divisor


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One run of the kernel that begins ``KERNEL(name) {`` in one of ``kernels/<file>.cl``.

    The kernel's parameter list is made from ``reads``, ``writes`` and ``values``, under their
    names; prelude.cl tells how a kernel uses them. The program is the prelude, ``code``, then
    each of ``files``. Launches that differ only in storage, values and sizes share a program.
    """

    kernel: str
    files: tuple[str, ...]
    size: tuple[int, ...]
    """Work items in each dimension. Rounded up to whole groups, so kernels check their index."""
    group: tuple[int, ...] | None = None
    """The work-group's shape. By default, ``Traits.group_size`` along the first dimension."""
    reads: Mapping[str, Buffer] = field(default_factory=dict)
    writes: Mapping[str, Buffer] = field(default_factory=dict)
    values: Mapping[str, Value] = field(default_factory=dict)
    defines: Mapping[str, int | str] = field(default_factory=dict)
    code: str = ""

    @property
    def storages(self) -> list[Storage]:
        return [buffer.storage for buffer in (*self.reads.values(), *self.writes.values())]
