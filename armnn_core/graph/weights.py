"""The memory of large constants: held once, and known by identity rather than by address.

A constant tensor holds a `View` of a `Weight`, not an array. So when a backend has packed a weight
in a way that it can undo, the original memory can go, and comes back only for whoever asks.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SMALL_BYTES = 4096
"""A constant up to this size is a plain array, and is known by its content."""


class Lineage:
    """The identity of a weight. It outlives the memory, and so does what was derived from it."""

    __slots__ = ("derived",)

    def __init__(self) -> None:
        self.derived: dict[Hashable, Any] = {}


class _Memory:
    """The base of every array that shows a weight, and the way back from such an array."""

    __slots__ = ("__array_interface__", "address", "array", "weight")

    def __init__(self, weight: Weight, array: NDArray[Any]) -> None:
        self.weight, self.array = weight, array
        self.address = array.ctypes.data
        self.__array_interface__ = {
            "data": (self.address, True),
            "shape": (array.nbytes,),
            "typestr": "|u1",
            "version": 3,
        }


class Weight:
    """A block of bytes that never changes: an array's, or those that a function makes on demand."""

    def __init__(self, nbytes: int, source: NDArray[Any] | Callable[[], NDArray[Any]]) -> None:
        self.nbytes = nbytes
        self.lineage = Lineage()
        self._held = source if isinstance(source, np.ndarray) else None
        self._restore = None if isinstance(source, np.ndarray) else source
        self._shown: Callable[[], NDArray[Any] | None]
        self._shown = (lambda: None) if self._held is None else weakref.ref(self._held)

    def memory(self) -> NDArray[np.uint8]:
        """The bytes, read-only."""
        if (array := self._shown()) is None:
            assert self._restore
            self._shown = weakref.ref(array := self._restore())
        return np.asarray(_Memory(self, array))

    @property
    def recipe(self) -> Callable[[], NDArray[Any]] | None:
        """What makes the bytes, if it does not hold them."""
        return self._restore if self._held is None else None

    def release(self, restore: Callable[[], NDArray[Any]]) -> None:
        """Let the memory go once no array shows it. `restore` makes the same bytes again."""
        self._restore = self._restore or restore
        self._held = None


class Layout(NamedTuple):
    """Where the elements of an array lie in a block of bytes, as `numpy.ndarray` takes it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    strides: tuple[int, ...]

    def on(self, memory: NDArray[np.uint8]) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)

    def covers(self, nbytes: int) -> bool:
        """Whether it shows each of `nbytes` bytes exactly once."""
        extent = self.dtype.itemsize
        for stride, size in sorted(zip(map(abs, self.strides), self.shape)):
            if size != 1 and stride != extent:
                return False
            extent *= size
        return extent == nbytes


class View(NamedTuple):
    """An array within a weight."""

    weight: Weight
    layout: Layout

    @classmethod
    def find(cls, array: NDArray[Any]) -> View | None:
        """The view that `array` is, if its memory is a weight's."""
        base: Any = array
        while base is not None and not isinstance(base, _Memory):
            base = getattr(base, "base", None)
        if base is None:
            return None
        offset = array.ctypes.data - base.address
        return cls(base.weight, Layout(array.shape, array.dtype, offset, array.strides))

    @classmethod
    def of(cls, array: NDArray[Any]) -> View:
        """As `find`, but other memory is taken over as a new weight."""
        if view := cls.find(array):
            return view
        whole = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        layout = Layout(whole.shape, whole.dtype, 0, whole.strides)
        if min(whole.strides) < 0 or not layout.covers(whole.nbytes):
            whole = np.ascontiguousarray(whole)
        strides = np.broadcast_to(whole, array.shape).strides
        return cls(Weight(whole.nbytes, whole), Layout(array.shape, array.dtype, 0, strides))

    def array(self) -> NDArray[Any]:
        return self.layout.on(self.weight.memory())

    def release(self, values: Callable[[], NDArray[Any]]) -> None:
        """Hold the weight only as whatever `values` reads, if this view shows all of it."""
        if self.layout.covers(self.weight.nbytes):
            self.weight.release(partial(_laid_out, values, self.layout, self.weight.nbytes))


def _laid_out(values: Callable[[], NDArray[Any]], layout: Layout, nbytes: int) -> NDArray[Any]:
    layout.on(memory := np.empty(nbytes, np.uint8))[...] = values()
    return memory
