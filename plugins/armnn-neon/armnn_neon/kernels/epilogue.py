"""What happens to the sums of a convolution or matrix product on their way to memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armnn_neon.kernels.programs import Code, evaluate
from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    at_most,
    branch,
    clamp,
    concatenate,
    constant,
    loop,
    opaque,
    prefetch,
    quantize,
    stack_array,
    when,
)
from armnn_neon.simd.permutes import has_masks, store_first

Sums = Sequence[Sequence[Value]]


class Tap(NamedTuple):
    """An input of an epilogue's program: the sum itself, unless it has `data`."""

    data: Any = None
    per_column: bool = False
    """Whether `data` has one element for each column, or is laid out as the output."""
    single: bool = False
    """Whether it has just one element."""

    def read(self, offset: Value, column: Value, lanes: int) -> Value:
        """The values for the outputs from `offset` on, the first of which is in `column`."""
        data: Pointer = self.data
        if self.single:
            return data.load().splat(lanes)
        return (data + (column if self.per_column else offset)).load(lanes)


class Epilogue(NamedTuple):
    """In a specialised kernel: the output, after requantization, a program, or neither."""

    target: Any
    scales: Any = None
    """For a quantized output, the scale of each column."""
    zero_point: Any = None
    low: Any = None
    high: Any = None
    scaled_sums_fit_int32: bool = False
    code: Code | None = None
    taps: Sequence[Tap] = ()
    sum_dtype: str | None = None
    """What the program takes the sums as, if that is not the output's dtype."""

    def store(
        self,
        sums: Sums,
        first: Value,
        stride: Operand,
        column: Value,
        last: Value | None = None,
    ) -> None:
        """Finish and store rows of registers, which start at `first` in the output, `stride` apart.

        Rows that would start after `last` are copies of the one that starts there.
        """
        starts = _starts(sums[0])
        column = column.to(np.int64)
        if self.scales is not None:
            sums = self._requantized(sums, column, starts)
        offset = first + column
        for values in sums:
            for start, total in zip(starts, values):
                value = total.to(self.sum_dtype or self.target.dtype)
                if self.code is not None:
                    place = offset + start, column + start, value.lanes
                    inputs = [value if tap.data is None else tap.read(*place) for tap in self.taps]
                    value = evaluate(self.code, inputs)
                (self.target + offset + start).store(value)
            offset = opaque(offset + stride)
            if last is not None:
                offset = at_most(offset, last + column)

    def prefetch(self, first: Value, stride: Value, rows: int, columns: int) -> None:
        """Start to fetch the lines that `store` will read and write, while the sums are made."""
        streams = [
            x.data for x in self.taps if x.data is not None and not (x.per_column or x.single)
        ]
        _prefetch([self.target, *streams], first, stride, rows, columns)

    def _requantized(self, sums: Sums, column: Value, starts: Sequence[int]) -> list[list[Value]]:
        """The stored values, as one vector for each row."""
        dtype, width = self.target.dtype, len(starts)
        scales = [(self.scales + column + at).load(x.lanes) for at, x in zip(starts, sums[0])]
        scaled = [x.to(np.float32) * scale for values in sums for x, scale in zip(values, scales)]
        low = np.iinfo(dtype).min if self.low is None else self.low
        high = np.iinfo(dtype).max if self.high is None else self.high
        fit = self.scaled_sums_fit_int32
        results = quantize(scaled, dtype, self.zero_point, low, high, fit_int32=fit)
        return [[concatenate(results[at : at + width])] for at in range(0, len(results), width)]


class Clamping(NamedTuple):
    """The epilogue of a general kernel for floats."""

    target: Any
    low: Any
    high: Any
    width: Any
    """The columns of a tile that are not padding, unless that is always all."""

    def store(
        self, sums: Sums, first: Value, stride: Operand, column: Value, last: Value | None = None
    ) -> None:
        """As `Epilogue.store`, but rows after `last` may hold anything."""
        rows = _Rows(self.target, first + column, stride, None if last is None else last + column)
        results = [[clamp(x, self.low, self.high) for x in values] for values in sums]
        for in_registers in _in_registers(self.width, sums):
            if in_registers:
                rows.store(results, self.width)
            else:
                for offset, _, value, count in rows.one_by_one(results, self.width):
                    store_first(self.target + offset, value, count)

    def prefetch(self, first: Value, stride: Value, rows: int, columns: int) -> None:
        _prefetch([self.target], first, stride, rows, columns)


class Requantizing(NamedTuple):
    """The epilogue of a general kernel for integers. An `itemsize` of 4 keeps the sums as int32.

    Bytes are computed as int8, and become uint8 by a `flip` of their highest bit.
    """

    target: Any
    itemsize: Any
    scales: Any
    zero_point: Any
    low: Any
    high: Any
    flip: Any
    width: Any

    def store(
        self, sums: Sums, first: Value, stride: Operand, column: Value, last: Value | None = None
    ) -> None:
        """As `Clamping.store`."""
        rows = _Rows(self.target, first + column, stride, None if last is None else last + column)
        fits = self.itemsize.equals(1)
        if self.width is not None and not has_masks():
            fits &= self.width.equals(sum(x.lanes for x in sums[0]))
        for in_registers in branch(fits) if sums[0][0].dtype != np.float64 else [False]:
            if in_registers:
                columns = [column + start for start in _starts(sums[0])]
                results = self._quantized([x for row in sums for x in row], columns, np.int8)
                each, registers = iter(results), range(0, len(columns), 4)
                counts = [min(4, len(columns) - first) for first in registers]
                joined = [[concatenate([*itertools.islice(each, n)]) for n in counts] for _ in sums]
                rows.store(joined, self.width)
            else:
                for offset, start, total, count_left in rows.one_by_one(sums, self.width):
                    self._store_one(offset, column + start, total, count_left)

    def prefetch(self, first: Value, stride: Value, rows: int, columns: int) -> None:
        """As for the widest items."""
        start = (self.target + first * self.itemsize).view(np.uint8)
        _prefetch([start], constant(0), stride * self.itemsize, rows, 4 * columns)

    def _quantized(
        self, sums: Sequence[Value], columns: Sequence[Value], dtype: DTypeLike
    ) -> list[Value]:
        scales = itertools.cycle([(self.scales + x).load(sums[0].lanes) for x in columns])
        scaled = [x.to(np.float32) * scale for x, scale in zip(sums, scales)]
        flip = self.flip.to(dtype)
        return quantize(scaled, dtype, self.zero_point, self.low, self.high, flip=flip)

    def _store_one(self, offset: Value, column: Value, total: Value, count: Value) -> None:
        for dtype in map(np.dtype, (np.int8, np.int16, np.int32)):
            with when(self.itemsize.equals(dtype.itemsize)):
                is_raw = dtype == np.int32
                (value,) = (
                    [total.to(dtype)] if is_raw else self._quantized([total], [column], dtype)
                )
                store_first(self.target.view(dtype) + offset, value, count)


Ending = Epilogue | Clamping | Requantizing


def _prefetch(
    streams: Sequence[Pointer], first: Value, stride: Value, rows: int, columns: int
) -> None:
    for _ in range(rows):
        for stream in streams:
            for start in range(0, columns, 64 // stream.dtype.itemsize):
                prefetch(stream + first + start)
        first = opaque(first + stride)


def _starts(row: Sequence[Value]) -> list[int]:
    return [0, *itertools.accumulate(value.lanes for value in row[:-1])]


def _in_registers(width: Value | None, sums: Sums) -> Iterable[bool]:
    """Branch on whether a tile can be stored from its registers."""
    if width is None or has_masks():
        return [True]
    return branch(width.equals(sum(x.lanes for x in sums[0])))


class _Rows(NamedTuple):
    """Where a tile goes. Its bottom is stored first, so the row at `last` overwrites later ones."""

    target: Pointer
    first: Value
    stride: Operand
    last: Value | None

    def offset(self, row: Operand) -> Value:
        offset = self.first + self.stride * row
        return offset if self.last is None else at_most(offset, self.last)

    def store(self, results: Sums, width: Value | None) -> None:
        starts = _starts(results[0])
        for row, values in reversed(list(enumerate(results))):
            target = self.target + self.offset(row)
            for start, value in zip(starts, values):
                if start == starts[-1] and width is not None and has_masks():
                    store_first(target + start, value, width - start)
                else:
                    (target + start).store(value)

    def one_by_one(
        self, sums: Sums, width: Value | None
    ) -> Iterator[tuple[Value, Value, Value, Value]]:
        """Loop over the registers: each one's offset, start in its row, value and columns left."""
        lanes = sums[0][0].lanes
        pitch = lanes * len(sums[0])
        held = stack_array(sums[0][0].dtype, len(sums) * pitch)
        for index, value in enumerate(x for values in sums for x in values):
            (held + index * lanes).store(value)
        columns = constant(pitch) if width is None else width
        for done in loop(len(sums), nonempty=True):
            row = len(sums) - 1 - done
            for start in loop(columns, step=lanes, nonempty=True):
                value = (held + row * pitch + start).load(lanes)
                yield self.offset(row) + start, start, value, columns - start
