"""Memory for weights in huge pages, where Linux gives those on request.

Reading a file into small pages takes five times as long, for a fault every 4 KB. And a product of
one row reads each weight once, so it misses the TLB as often.
"""

import contextlib
import mmap
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
SLACK = 256
"""Kernels read whole registers, so backends are promised that many bytes past an array's end."""

_SLAB_BYTES = 64 << 20
# Smaller arrays are not worth a page each, and NumPy itself asks for huge pages for larger ones.
_SUITABLE_BYTES = range(64 << 10, 4 << 20)


class _Slabs:
    """Arrays lie side by side in a slab, and each gives its pages back when it dies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slab: Callable[[], mmap.mmap | None] = lambda: None
        self._used = 0

    def allocate(self, count: int) -> NDArray[np.uint8]:
        size = -(-(count + SLACK) // mmap.PAGESIZE) * mmap.PAGESIZE
        with self._lock:
            slab = self._slab()
            if slab is None or self._used + size > _SLAB_BYTES:
                slab = mmap.mmap(-1, _SLAB_BYTES, mmap.MAP_PRIVATE)
                slab.madvise(mmap.MADV_HUGEPAGE)
                self._slab, self._used = weakref.ref(slab), 0
            start, self._used = self._used, self._used + size
        array = np.frombuffer(slab, np.uint8, count, start)
        weakref.finalize(array, _give_back, slab, start, size).atexit = False
        return array


def _give_back(slab: mmap.mmap, start: int, size: int) -> None:
    with contextlib.suppress(OSError):  # Locked pages stay until the slab goes.
        slab.madvise(mmap.MADV_DONTNEED, start, size)


_slabs = _Slabs()
_owners: weakref.WeakValueDictionary[tuple[int, int], NDArray[np.uint8]]
_owners = weakref.WeakValueDictionary()
"""By address and length, the array that keeps each result of `weight_bytes` alive."""


def weight_bytes(count: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts a cache line and is followed by `SLACK` readable bytes."""
    owner = None
    if count in _SUITABLE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # The kernel may have been built without huge pages.
            owner = _slabs.allocate(count)
    if owner is None:
        owner = np.zeros(count + ALIGNMENT + SLACK, np.uint8)
    memory = _aligned_part(owner, count)
    _owners[memory.ctypes.data, count] = owner
    return memory


def as_weight_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """The bytes of a constant in such memory. Those from a file mostly are, and need no copy."""
    owner = _owners.get((values.ctypes.data, values.nbytes))
    if owner is not None and values.flags.c_contiguous:
        return _aligned_part(owner, values.nbytes)
    memory = weight_bytes(values.nbytes)
    memory.view(values.dtype).reshape(values.shape)[...] = values
    return memory


def _aligned_part(owner: NDArray[np.uint8], count: int) -> NDArray[np.uint8]:
    start = -owner.ctypes.data % ALIGNMENT
    return owner[start : start + count]
