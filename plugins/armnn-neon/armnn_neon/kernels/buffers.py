"""The memory that a kernel's pointers stand for, before it has an address."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from armnn_neon.runtime.memory import aligned_copy


@dataclass(eq=False)
class Storage:
    """A block of bytes: a constant if it has `content`, a part of another if it has a `host`."""

    nbytes: int
    content: NDArray[np.uint8] | None = None
    host: Buffer | None = None
    table: tuple[Any, ...] | None = None
    """The function that fills it for each set of sizes, and its arguments."""


FAULT_STORAGE = Storage(0)
"""Stands for the record in which a workload's kernels report a fault."""


@dataclass(frozen=True, slots=True)
class Buffer:
    """Elements of one dtype, `offset` bytes into a storage. `buffer + n` skips n elements."""

    storage: Storage
    dtype: np.dtype[Any]
    offset: int = 0

    @classmethod
    def empty(cls, dtype: DTypeLike, count: int) -> Buffer:
        """Arena memory, which lives from the first step that names it to the last."""
        return cls(Storage(count * np.dtype(dtype).itemsize), np.dtype(dtype))

    @classmethod
    def of(cls, values: ArrayLike) -> Buffer:
        """A constant copy of `values`, in row-major order."""
        array = np.asarray(values)
        return cls(Storage(array.nbytes, aligned_copy(array)), array.dtype)

    def __add__(self, count: int) -> Buffer:
        return Buffer(self.storage, self.dtype, self.offset + count * self.dtype.itemsize)

    def view(self, dtype: DTypeLike) -> Buffer:
        """The same bytes as another dtype."""
        return Buffer(self.storage, np.dtype(dtype), self.offset)

    def resolved(self) -> Buffer:
        """The same elements, in a storage that is not part of another."""
        if self.storage.host is None:
            return self
        storage, offset = self.storage, self.offset
        while (host := storage.host) is not None:
            storage, offset = host.storage, offset + host.offset
        return Buffer(storage, self.dtype, offset)


@dataclass(frozen=True, eq=False)
class Scratch:
    """Memory of which each thread has its own. Nothing in it outlasts a task."""

    dtype: DTypeLike
    count: int


NOTHING = Buffer.of(np.zeros(1024, np.uint8))
"""Zeros, for the bias of a tile that has none, and for pointers that go unused."""
