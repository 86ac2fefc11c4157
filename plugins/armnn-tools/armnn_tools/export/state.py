"""The code that keeps an instance's state. It does what `armnn_core.runtime.state` does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armnn_core import UnsupportedOperatorException
from armnn_core.runtime.cache_stacks import capacity_for
from armnn_core.runtime.executable import Dimension, Variable
from armnn_neon import simd
from armnn_neon.runtime.records import words
from armnn_neon.simd import Pointer, Value, loop, when
from armnn_neon.simd.threads import call

from . import numbers
from .blocks import Tensor
from .numbers import word
from .plans import Plans
from .writer import Status, Writer, literal

_APPENDING = words(
    *("buffer", "new", "lengths", "length_bytes", "sequences", "heads", "row_bytes"),
    *("start", "count", "capacity", "new_capacity"),
)


def append(address: Value, *_: Value) -> None:
    """`buffer` is [sequences, heads, capacity, row], and `new` [sequences, count, heads, row].

    A sequence's new rows go to its place in `lengths`, or without those to `start`.
    """
    x = Pointer.at(address, _APPENDING).record()
    pitch, rows = x.new_capacity * x.row_bytes, x.sequences * x.heads
    for distance in loop(simd.select(x.capacity.equals(x.new_capacity), 0, rows)):
        row, held = rows - 1 - distance, x.start * x.row_bytes
        call("memmove", x.buffer + row * pitch, x.buffer + row * x.capacity * x.row_bytes, held)
        call("memset", x.buffer + row * pitch + held, 0, pitch - held)
    for sequence in loop(x.sequences):
        first = simd.Variable(x.start)
        for dtype in np.dtype(np.int32), np.dtype(np.int64):
            with when(x.length_bytes.equals(dtype.itemsize)):
                first.value = simd.clamp(
                    Pointer.at(x.lengths, dtype)[sequence].to(np.int64), 0, x.start
                )
        for position in loop(x.count):
            for head in loop(x.heads):
                place = (sequence * x.heads + head) * pitch + (first.value + position) * x.row_bytes
                source = ((sequence * x.count + position) * x.heads + head) * x.row_bytes
                call("memcpy", x.buffer + place, x.new + source, x.row_bytes)


class Kept:
    """One variable: its elements and its shape. A cache has the capacity that Python gives it."""

    def __init__(self, writer: Writer, plans: Plans, variable: Variable) -> None:
        self._writer, self._plans, self._variable = writer, plans, variable
        self._elements = writer.region()
        self._shape = Pointer.at(writer.region().holding(8 * variable.info.rank), np.int64)
        self._has_state = writer.instance.field("has_state").load().differs(0)

    def input_shape(self, shapes: Mapping[str, Sequence[Any]]) -> list[Any]:
        """For an input that is state, given the shapes of the others."""
        name, shape = self._variable.name, list(self._variable.info.shape)
        for axis, start in self._plans.starts(name).items():
            first = start if isinstance(start, int) else shapes[start[0]][start[1]]
            size = simd.select(self._has_state, self._shape[axis], word(first))
            shape[axis] = checked_size(self._writer, self._plans, (name, axis), size, "state")
        return shape

    def begin(self, variable: Variable, shape: Sequence[Any]) -> Tensor:
        """What the executable takes. Declared state starts again if its shape has changed."""
        self._variable, self._old = variable, tuple(shape)
        room = self._with_room(shape)
        tensor = room._replace(address=self._elements.holding(room.nbytes))
        is_kept = self._has_state
        for axis, size in enumerate(shape if variable.shape else ()):
            is_kept &= self._shape[axis].equals(word(size))
        with when(~is_kept):
            self._fill(tensor)
            self._store_shape(shape)
        return tensor

    def check(self, new: Tensor) -> None:
        """Before any state changes."""
        info, name = self._variable.info, literal(self._variable.name)
        if self._variable.appending or self._variable.shape:
            return
        if len(new.shape) != info.rank:
            raise UnsupportedOperatorException(f'the state "{name}" would change its rank')
        fits = numbers.all_of(x == y for x, y in zip(new.shape, info.shape) if y is not None)
        message = f'an output does not have the shape of the state "{name}"'
        self._writer.require(
            numbers.largest(fits, self._is_placeholder(new)), Status.BAD_SHAPE, message
        )

    def update(self, new: Tensor, lengths: Sequence[Tensor]) -> None:
        if not (how := self._variable.appending):
            with when(word(self._is_placeholder(new)).equals(0)):
                new.copied_to(self._elements.holding(new.nbytes))
                self._store_shape(new.shape)
            return
        old, ragged = self._old, None if how.lengths is None else lengths[how.lengths]
        start, count = old[how.axis], new.shape[1 if ragged else how.axis]
        shape = (*old[: how.axis], start + count, *old[how.axis + 1 :])
        room = self._with_room(shape)
        values = {
            "buffer": self._elements.holding(room.nbytes),
            "new": new.address,
            "lengths": ragged.address if ragged else 0,
            "length_bytes": ragged.dtype.itemsize if ragged else 0,
            "sequences": old[0] if ragged else math.prod(old[: how.axis]),
            "heads": old[1] if ragged else 1,
            "row_bytes": math.prod(old[how.axis + 1 :], start=new.dtype.itemsize),
            "start": start,
            "count": count,
            "capacity": _capacity(start),
            "new_capacity": room.shape[how.axis],
        }
        record = Pointer.at(self._writer.terms.holding(_APPENDING.itemsize), _APPENDING)
        for name, value in values.items():
            record.field(name).store(word(value))
        call("armnn_append", record.address)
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
        return Tensor(simd.constant(0), sizes, self._variable.info.dtype)

    def _store_shape(self, shape: Sequence[Any]) -> None:
        for axis, size in enumerate(shape):
            self._shape[axis] = word(size)

    def _fill(self, tensor: Tensor) -> None:
        variable = self._variable
        zero = variable.info.quantize(np.zeros((), "f")) if variable.initial is None else None
        initial = np.asarray(variable.initial if zero is None else zero, tensor.dtype)
        if not any(initial.tobytes()):
            call("memset", tensor.address, 0, word(tensor.nbytes))
            return
        while initial.shape[:1] == (1,):
            initial = initial[0]
        tail = tensor.shape[len(tensor.shape) - initial.ndim :]
        if any(isinstance(size, numbers.Number) for size in tail):
            raise UnsupportedOperatorException(f'the state "{variable.name}" needs a fixed shape')
        pattern = np.broadcast_to(initial, tail).tobytes()
        source = self._writer.data + self._writer.constant(pattern)
        for start in loop(word(tensor.nbytes), step=len(pattern)):
            call("memcpy", tensor.address + start, source, len(pattern))


def checked_size(writer: Writer, plans: Plans, dimension: Dimension, size: Value, kind: str) -> Any:
    """An open size that a run is given, within the maximum that the library was made for."""
    (name, axis), (low, high) = dimension, plans.range_of(dimension)
    message = f'axis {axis} of {kind} "{literal(name)}" has size %lld; it may have {low} to {high}'
    writer.require(size >= low, Status.BAD_SHAPE, message, size)
    writer.require(size <= high, Status.OVER_LIMIT, message, size)
    return numbers.bounded(size, low, high)


def _capacity(length: Any) -> Any:
    low, high = numbers.bounds(length)
    capacity: Any = (step := capacity_for(low))
    while step < high:
        capacity = numbers.select(length > step, step := capacity_for(step + 1), capacity)
    return capacity
