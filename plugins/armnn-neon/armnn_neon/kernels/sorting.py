"""A stable sort of positions by unsigned keys, and the keys that order numbers of any dtype."""

from typing import Any, NamedTuple

import numpy as np

from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    branch,
    constant,
    loop,
    select,
    stack_array,
    while_,
)

# Up to here, insertion costs less than the radix sort's histograms.
_FEW = 40


def key_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """It has an even number of bytes, so that a radix sort ends in the array where it began."""
    return np.dtype(f"u{max(dtype.itemsize, 2)}")


def read_keys(numbers: Pointer, lanes: int = 1) -> Value:
    """Keys in the order of the numbers. Both zeros have one key, and every NaN has the largest."""
    dtype = numbers.dtype
    bits, sign = numbers.view(f"u{dtype.itemsize}").load(lanes), 1 << 8 * dtype.itemsize - 1
    if dtype.kind != "f":
        return (bits ^ sign if dtype.kind == "i" else bits).to(key_dtype(dtype))
    size, infinity = bits & sign - 1, int(np.array(np.inf, dtype).view(bits.dtype))
    return select(size > infinity, 2 * sign - 1, select(bits < sign, sign + size, sign - size))


class Entries(NamedTuple):
    """Keys with an int32 position each, and as much spare room for both."""

    keys: Any
    positions: Any
    spare_keys: Any
    spare_positions: Any

    def sort(self, count: Value) -> None:
        """Put the first `count` in the order of their keys. Equal ones keep their order."""
        for few in branch(count <= _FEW):
            (self._insertion_sort if few else self._radix_sort)(count)

    def _insertion_sort(self, count: Value) -> None:
        for index in loop(count, start=1):
            key, position, gap = self.keys[index], self.positions[index], Variable(index)

            def is_too_late(gap: Variable[Value] = gap, key: Value = key) -> Value:
                return (gap.value > 0) & (self.keys[at_least(gap.value - 1, 0)] > key)

            with while_(is_too_late):
                for array in self.keys, self.positions:
                    array[gap.value] = array[gap.value - 1]
                gap.value -= 1
            self.keys[gap.value], self.positions[gap.value] = key, position

    def _radix_sort(self, count: Value) -> None:
        starts, dtype = stack_array(np.int32, 256), self.keys.dtype
        spare = Entries(*self[2:], *self[:2])
        for shift in loop(8 * dtype.itemsize, step=16, nonempty=True):
            self._distribute(count, shift.to(dtype), starts)
            spare._distribute(count, shift.to(dtype) + 8, starts)

    def _distribute(self, count: Value, shift: Value, starts: Pointer) -> None:
        """Move the entries to the spare room, in the order of one byte of their keys."""
        for digit in loop(256, step=16, nonempty=True):
            (starts + digit).store(constant(0, np.int32, 16))
        for index in loop(count):
            starts[self.keys[index] >> shift & 255] += 1
        total = Variable(constant(0, np.int32))
        for digit in loop(256, nonempty=True):
            starts[digit], total.value = total.value, total.value + starts[digit]
        for index in loop(count):
            key = self.keys[index]
            place = starts[key >> shift & 255]
            starts[key >> shift & 255] = place + 1
            self.spare_keys[place], self.spare_positions[place] = key, self.positions[index]
