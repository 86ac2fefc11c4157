"""A kernel launch as plain data. Counts, offsets and int values may be open sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

from armnn_core.backend import sizes

from ..runtime.size_functions import divisor_fields
from .records import Record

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

    memory: cl.Buffer | None
    """None stands for the arena of whichever workload runs."""
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Storage:
    """Bytes on the device. They lie in the arena, which is placed later, or in ``region``."""

    size: int
    region: Region | None = None
    """For constants that plans share."""
    content: bytes | Record | None = None
    """For a constant in the arena, or a table of open sizes."""
    elements: int = 0
    """How many kernels must be able to index, where that may be open."""


class Buffer(NamedTuple):
    """Storage as a kernel sees it: a flat array of one type, aligned to 16 bytes."""

    storage: Storage
    dtype: np.dtype[Any]

    @classmethod
    def empty(cls, count: int, dtype: DTypeLike) -> "Buffer":
        return cls(Storage(count * np.dtype(dtype).itemsize, elements=count), np.dtype(dtype))

    def view(self, dtype: DTypeLike) -> "Buffer":
        return Buffer(self.storage, np.dtype(dtype))


class Specialized(NamedTuple):
    """An int that is a compile-time constant on GPUs, unless open, and else an argument."""

    value: int

    @classmethod
    def is_multiple(cls, size: int, of: int) -> "Specialized":
        return cls(sizes.select(sizes.equal(size % of, 0), 1, 0))


class Long(NamedTuple):
    """An int that a kernel gets in 64 bits."""

    value: int


class Divisor(NamedTuple):
    """A positive int that a kernel divides by: ``divide(n, name)``, ``name.value``."""

    value: int

    def record(self) -> Record:
        """The ``divisor`` of prelude.cl. 0, which only launches without work have, counts as 1."""
        return Record("iII", sizes.computed(divisor_fields, self.value))


def always(condition: bool) -> bool:
    """Whether a comparison of sizes is known to hold at every call. Asking records no guard."""
    return not sizes.is_open(condition) and condition


Value = int | float | np.generic | Specialized | Long | Divisor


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
    """Work items in each dimension. Rounded up to whole groups, so kernels check their index.
    A launch is left out of the runs in which it has none."""
    group: tuple[int, ...] | None = None
    """The work-group's shape. By default, ``Traits.group_size`` along the first dimension."""
    reads: Mapping[str, Buffer] = field(default_factory=dict)
    writes: Mapping[str, Buffer] = field(default_factory=dict)
    values: Mapping[str, Value] = field(default_factory=dict)
    defines: Mapping[str, int | str] = field(default_factory=dict)
    code: str = ""

    def only_if(self, condition: bool) -> "Launch":
        """This launch, left out of the runs whose sizes do not meet a condition."""
        return replace(self, size=(sizes.select(condition, self.size[0], 0), *self.size[1:]))

    def moved(self, others: Mapping[Storage, Storage]) -> "Launch":
        """This launch, with other storages in the place of some."""
        reads, writes = (
            {name: x._replace(storage=others.get(x.storage, x.storage)) for name, x in own.items()}
            for own in (self.reads, self.writes)
        )
        return replace(self, reads=reads, writes=writes)

    @property
    def storages(self) -> list[Storage]:
        return [buffer.storage for buffer in (*self.reads.values(), *self.writes.values())]
