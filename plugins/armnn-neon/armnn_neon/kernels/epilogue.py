"""What happens to the sums of a convolution or matrix product on their way to memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.programs import Code, evaluate
from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    at_most,
    concatenate,
    opaque,
    prefetch,
    quantize,
)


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
    """The output, and the stage before it: requantization, a program, or neither."""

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


def store_tile(
    epilogue: Epilogue,
    sums: Sequence[Sequence[Value]],
    first: Value,
    stride: Operand,
    column: Value,
    last: Value | None = None,
) -> None:
    """Finish and store rows of registers, which start at `first` in the output, `stride` apart.

    Rows that would start after `last` are copies of the one that starts there.
    """
    starts = [sum(value.lanes for value in sums[0][:index]) for index in range(len(sums[0]))]
    column = column.to(np.int64)
    if epilogue.scales is not None:
        sums = _requantized(epilogue, sums, column, starts)
    offset = first + column
    for values in sums:
        for start, total in zip(starts, values):
            value = total.to(epilogue.sum_dtype or epilogue.target.dtype)
            if epilogue.code is not None:
                place = offset + start, column + start, value.lanes
                inputs = [value if tap.data is None else tap.read(*place) for tap in epilogue.taps]
                value = evaluate(epilogue.code, inputs)
            (epilogue.target + offset + start).store(value)
        offset = opaque(offset + stride)
        if last is not None:
            offset = at_most(offset, last + column)


def prefetch_tile(epilogue: Epilogue, first: Value, stride: Value, rows: int, columns: int) -> None:
    """Start to fetch the lines that `store_tile` will read and write, while the sums are made."""
    streams = [
        x.data for x in epilogue.taps if x.data is not None and not (x.per_column or x.single)
    ]
    for _ in range(rows):
        for stream in epilogue.target, *streams:
            for start in range(0, columns, 64 // stream.dtype.itemsize):
                prefetch(stream + first + start)
        first = opaque(first + stride)


def _requantized(
    epilogue: Epilogue, sums: Sequence[Sequence[Value]], column: Value, starts: Sequence[int]
) -> list[list[Value]]:
    """The stored values, as one vector for each row."""
    dtype, width = epilogue.target.dtype, len(starts)
    scales = [(epilogue.scales + column + at).load(x.lanes) for at, x in zip(starts, sums[0])]
    scaled = [x.to(np.float32) * scale for values in sums for x, scale in zip(values, scales)]
    low = np.iinfo(dtype).min if epilogue.low is None else epilogue.low
    high = np.iinfo(dtype).max if epilogue.high is None else epilogue.high
    fit = epilogue.scaled_sums_fit_int32
    results = quantize(scaled, dtype, epilogue.zero_point, low, high, fit_int32=fit)
    return [[concatenate(results[at : at + width])] for at in range(0, len(results), width)]
