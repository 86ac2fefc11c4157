"""Caches that grow alike lie in one array, so that one assignment appends to all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph.tensor import Array, Shape, with_size
from .executable import Appending, Variable

_CACHE_LINE = 64
_LEAST_CAPACITY = 256


def capacity_for(length: int) -> int:
    """Doubling makes the copies of a growing cache cost a constant for each position."""
    return max(_LEAST_CAPACITY, 1 << max(length - 1, 0).bit_length())


class CacheStack(NamedTuple):
    """`buffer` has an item for each cache: `shape` elements, and spare capacity along one axis."""

    positions: tuple[int, ...]
    """Of its caches among the variables."""
    how: Appending
    buffer: Array
    shape: Shape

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
        return CacheStack(self.positions, self.how, buffer, shape)

    def shortened(self, count: int) -> CacheStack:
        """Without its last `count` positions. An executable takes the capacity from the length."""
        axis, buffer = self.how.axis, self.buffer
        shape = with_size(self.shape, axis, length := self.shape[axis] - count)
        if capacity_for(length) != buffer.shape[1 + axis]:
            buffer = _with_room(len(buffer), shape, axis, buffer.dtype)
            buffer[_positions(axis, 0, length)] = self.buffer[_positions(axis, 0, length)]
        else:
            buffer[_positions(axis, length, count)] = 0
        return CacheStack(self.positions, self.how, buffer, shape)


def stacks_of(values: Sequence[Array], variables: Sequence[Variable]) -> list[CacheStack]:
    """Copies of the values that are appended to."""
    alike: dict[tuple[Appending, Shape, np.dtype[Any]], list[int]] = {}
    for position, (value, variable) in enumerate(zip(values, variables)):
        if variable.appending:
            alike.setdefault((variable.appending, value.shape, value.dtype), []).append(position)
    stacks = []
    for (how, shape, dtype), positions in alike.items():
        buffer = _with_room(len(positions), shape, how.axis, dtype)
        for item, position in zip(buffer[_positions(how.axis, 0, shape[how.axis])], positions):
            item[...] = values[position]
        stacks.append(CacheStack(tuple(positions), how, buffer, shape))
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
