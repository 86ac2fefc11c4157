"""Caches that grow alike lie in one array, so that one assignment appends to all of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph.signature import Appending, capacity_for
from ..graph.tensor import Array, Shape
from ..layers.descriptor import with_size

_CACHE_LINE = 64


class CacheStack(NamedTuple):
    """`buffer` has an item for each name: `shape` elements, and spare capacity along one axis."""

    names: tuple[str, ...]
    how: Appending
    buffer: Array
    shape: Shape

    def buffers(self) -> Iterator[tuple[str, Array]]:
        return zip(self.names, self.buffer)

    def extended(self, new: list[Array], lengths: Sequence[Array]) -> CacheStack:
        """With the positions in `new` after its own. This one stays valid."""
        (axis, position, _), buffer = self.how, self.buffer
        start, count = self.shape[axis], new[0].shape[axis if position is None else 1]
        shape = with_size(self.shape, axis, start + count)
        if start + count > buffer.shape[1 + axis]:
            buffer = _with_room(len(buffer), shape, axis, buffer.dtype)
            buffer[_positions(axis, 0, start)] = self.buffer[_positions(axis, 0, start)]
        if position is None:
            buffer[_positions(axis, start, count)] = new
        elif lengths[position].tolist() == [start] * shape[0]:
            buffer.swapaxes(2, 3)[:, :, start : start + count] = new
        else:
            for sequence, first in enumerate(lengths[position].clip(0, start)):
                place = buffer.swapaxes(2, 3)[:, sequence, first : first + count]
                place[...] = [x[sequence] for x in new]
        return CacheStack(self.names, self.how, buffer, shape)


def stacks_of(values: Mapping[str, Array], appended: Mapping[str, Appending]) -> list[CacheStack]:
    """Copies of the values that are `appended` to."""
    alike: dict[tuple[Appending, Shape, np.dtype[Any]], list[str]] = {}
    for name, how in appended.items():
        alike.setdefault((how, values[name].shape, values[name].dtype), []).append(name)
    stacks = []
    for (how, shape, dtype), names in alike.items():
        buffer = _with_room(len(names), shape, how.axis, dtype)
        buffer[_positions(how.axis, 0, shape[how.axis])] = [values[name] for name in names]
        stacks.append(CacheStack(tuple(names), how, buffer, shape))
    return stacks


def _positions(axis: int, first: int, count: int) -> tuple[slice, ...]:
    return (slice(None),) * (1 + axis) + (slice(first, first + count),)


def _with_room(count: int, shape: Shape, axis: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that start a cache line, so that a kernel's vectors do not straddle two."""
    shape = (count, *with_size(shape, axis, capacity_for(shape[axis])))
    nbytes = math.prod(shape) * dtype.itemsize
    memory = np.zeros(nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + nbytes].view(dtype).reshape(shape)
