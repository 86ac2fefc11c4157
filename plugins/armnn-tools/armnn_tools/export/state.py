"""The bytecode that keeps an instance's state. It does what `armnn_core.runtime.state` does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_core import UnsupportedOperatorException
from armnn_core.runtime.cache_stacks import capacity_for
from armnn_core.runtime.executable import Dimension, Variable
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.machine import Tensor
from armnn_neon.bytecode.statements import Registers, at, clear, copy, load, loop, unless

from .interface import Status, offset_in
from .lifecycle import INSTANCE
from .plans import Plans
from .writer import Writer


class Kept:
    """One variable: its elements and its shape. A cache has the capacity that Python gives it."""

    def __init__(self, writer: Writer, plans: Plans, variable: Variable) -> None:
        self._writer, self._plans, self._variable = writer, plans, variable
        self._elements = writer.region()
        self._shape = Registers(variable.info.rank)
        self._has_state = load(writer.instance, offset_in(INSTANCE, "has_state")) != 0

    def input_shape(self, shapes: Mapping[str, Sequence[Any]]) -> list[Any]:
        """For an input that is state, given the shapes of the others."""
        name, shape = self._variable.name, list(self._variable.info.shape)
        for axis, start in self._plans.starts(name).items():
            first = start if isinstance(start, int) else shapes[start[0]][start[1]]
            size = numbers.select(self._has_state, self._shape[axis], first)
            shape[axis] = checked_size(self._writer, self._plans, (name, axis), size, "state")
        return shape

    def begin(self, variable: Variable, shape: Sequence[Any]) -> Tensor:
        """What the executable takes. Declared state starts again if its shape has changed."""
        self._variable, self._old = variable, tuple(shape)
        room = self._with_room(shape)
        tensor = room._replace(address=self._elements.holding(room.nbytes))
        alike = (self._shape[i] == size for i, size in enumerate(shape if variable.shape else ()))
        with unless(numbers.all_of([self._has_state, *alike])):
            self._fill(tensor)
            self._store_shape(shape)
        return tensor

    def check(self, new: Tensor) -> None:
        """Before any state changes."""
        info, name = self._variable.info, self._variable.name
        if self._variable.appending or self._variable.shape:
            return
        if len(new.shape) != info.rank:
            raise UnsupportedOperatorException(f'the state "{name}" would change its rank')
        fits = numbers.all_of(x == y for x, y in zip(new.shape, info.shape) if y is not None)
        message = f'an output does not have the shape of the state "{name}"'
        fits = numbers.largest(fits, self._is_placeholder(new))
        self._writer.require_for(Status.BAD_SHAPE, fits, message)

    def update(self, new: Tensor, lengths: Sequence[Tensor]) -> None:
        if not (how := self._variable.appending):
            with unless(self._is_placeholder(new)):
                new.copied_to(self._elements.holding(new.nbytes))
                self._store_shape(new.shape)
            return
        old, ragged = self._old, None if how.lengths is None else lengths[how.lengths]
        start, count = old[how.axis], new.shape[1 if ragged else how.axis]
        shape = (*old[: how.axis], start + count, *old[how.axis + 1 :])
        room = self._with_room(shape)
        sequences, heads = old[:2] if ragged else (math.prod(old[: how.axis]), 1)
        row_bytes = math.prod(old[how.axis + 1 :], start=new.dtype.itemsize)
        cache = _Cache(self._elements.holding(room.nbytes), sequences, heads, row_bytes, start)
        cache.widen(_capacity(start), capacity := room.shape[how.axis])
        cache.append(new, count, capacity, ragged)
        self._store_shape(shape)

    def _is_placeholder(self, new: Tensor) -> Any:
        """A merged encoder-decoder gives a batch of 0 for the keys that stay as they are."""
        name, info = self._variable.name, self._variable.info
        if self._variable.shape or info.rank < 2 or self._plans.starts(name).get(0) == 0:
            return 0
        return numbers.all_of([self._old[0] > 0, new.shape[0] == 0])

    def _with_room(self, shape: Sequence[Any]) -> Tensor:
        axis = how.axis if (how := self._variable.appending) else None
        sizes = tuple(_capacity(size) if i == axis else size for i, size in enumerate(shape))
        return Tensor(0, sizes, self._variable.info.dtype)

    def _store_shape(self, shape: Sequence[Any]) -> None:
        for axis, size in enumerate(shape):
            self._shape[axis] = size

    def _fill(self, tensor: Tensor) -> None:
        variable = self._variable
        zero = variable.info.quantize(np.zeros((), "f")) if variable.initial is None else None
        initial = np.asarray(variable.initial if zero is None else zero, tensor.dtype)
        if not any(initial.tobytes()):
            clear(tensor.address, tensor.nbytes)
            return
        while initial.shape[:1] == (1,):
            initial = initial[0]
        tail = tensor.shape[len(tensor.shape) - initial.ndim :]
        if any(isinstance(size, numbers.Number) for size in tail):
            raise UnsupportedOperatorException(f'the state "{variable.name}" needs a fixed shape')
        source = self._writer.constant(pattern := np.broadcast_to(initial, tail))
        for start in loop(tensor.nbytes, step=pattern.nbytes):
            copy(at(tensor.address, start), source, pattern.nbytes)


class _Cache(NamedTuple):
    """A buffer of [sequences, heads, capacity, row], whose first `length` positions are in use."""

    address: Any
    sequences: Any
    heads: Any
    row_bytes: Any
    length: Any

    def widen(self, capacity: Any, wider: Any) -> None:
        """In place, so the last head moves first."""
        count, held = self.sequences * self.heads, self.length * self.row_bytes
        for distance in loop(numbers.select(capacity == wider, 0, count)):
            index, pitch = count - 1 - distance, wider * self.row_bytes
            target = at(self.address, index * pitch)
            copy(target, at(self.address, index * (capacity * self.row_bytes)), held)
            clear(at(target, held), pitch - held)

    def append(self, new: Tensor, count: Any, capacity: Any, lengths: Tensor | None) -> None:
        """`new` is [sequences, count, heads, row].

        A sequence's new rows go to its place in `lengths`, or without those to `length`.
        """
        for sequence in loop(self.sequences):
            if lengths is None:
                target, nbytes = sequence * capacity + self.length, count * self.row_bytes
                copy(self._row(self.address, target), at(new.address, sequence * nbytes), nbytes)
                continue
            first = load(lengths.address, sequence * lengths.dtype.itemsize, lengths.dtype)
            first = numbers.smallest(numbers.largest(first, 0), self.length)
            for position in loop(count):
                for head in loop(self.heads):
                    target = (sequence * self.heads + head) * capacity + first + position
                    source = self._row(
                        new.address, (sequence * count + position) * self.heads + head
                    )
                    copy(self._row(self.address, target), source, self.row_bytes)

    def _row(self, address: Any, index: Any) -> Any:
        return at(address, index * self.row_bytes)


def checked_size(writer: Writer, plans: Plans, dimension: Dimension, size: Any, kind: str) -> Any:
    """An open size that a run is given, within the maximum that the library was made for."""
    (name, axis), (low, high) = dimension, plans.range_of(dimension)
    problem = f'axis {axis} of {kind} "{name}" has size ', size, f"; it may have {low} to {high}"
    writer.require_for(Status.BAD_SHAPE, size >= low, *problem)
    writer.require_for(Status.OVER_LIMIT, size <= high, *problem)
    return numbers.between(size, low, high)


def _capacity(length: Any) -> Any:
    low, high = numbers.bounds(length)
    capacity: Any = (step := capacity_for(low))
    while step < high:
        capacity = numbers.select(length > step, step := capacity_for(step + 1), capacity)
    return capacity
