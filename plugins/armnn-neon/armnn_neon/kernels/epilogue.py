"""What happens to the sums of a convolution or matrix product on their way to memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.programs import Code, evaluate
from armnn_neon.simd import Operand, Value, concatenate, opaque, prefetch, quantize


class Tap(NamedTuple):
    """An input of an epilogue's program: the sum itself, unless it has `data`."""

    data: Any = None
    per_column: bool = False
    """Whether `data` has one element for each column, or is laid out as the output."""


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


def store_tile(
    epilogue: Epilogue,
    sums: Sequence[Sequence[Value]],
    first: Value,
    stride: Operand,
    column: Value,
) -> None:
    """Finish and store rows of registers, which start at `first` in the output, `stride` apart."""
    starts = [sum(value.lanes for value in sums[0][:index]) for index in range(len(sums[0]))]
    column = column.to(np.int64)
    if epilogue.scales is not None:
        sums = _requantized(epilogue, sums, column, starts)
    offset = first + column
    for values in sums:
        for start, total in zip(starts, values):
            value = total.to(epilogue.target.dtype)
            if epilogue.code is not None:
                inputs = [
                    value
                    if tap.data is None
                    else (tap.data + (column if tap.per_column else offset) + start).load(
                        value.lanes
                    )
                    for tap in epilogue.taps
                ]
                value = evaluate(epilogue.code, inputs)
            (epilogue.target + offset + start).store(value)
        offset = opaque(offset + stride)


def prefetch_tile(epilogue: Epilogue, first: Value, stride: Value, rows: int, columns: int) -> None:
    """Start to fetch the lines that `store_tile` will read and write, while the sums are made."""
    streams = [tap.data for tap in epilogue.taps if tap.data is not None and not tap.per_column]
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
