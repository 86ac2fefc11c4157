"""What happens to the sums of a convolution or matrix product on their way to memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.simd import Operand, Value, at_least, at_most, concatenate, quantize


class Epilogue(NamedTuple):
    """The output, and the optional stages before it, in the order in which they apply."""

    target: Any
    residual: Any = None
    """A float tensor to add, laid out as the output."""
    scales: Any = None
    """For a quantized output, the requantization scale of each column."""
    zero_point: Any = None
    low: Any = None
    high: Any = None
    scaled_sums_fit_int32: bool = False


def store_tile(
    epilogue: Epilogue, sums: Sequence[Sequence[Value]], rows: Sequence[Operand], column: Operand
) -> None:
    """Finish and store rows of consecutive columns. `rows` are offsets in the output."""
    starts = [sum(value.lanes for value in sums[0][:index]) for index in range(len(sums[0]))]
    if epilogue.scales is not None:
        _store_quantized(epilogue, sums, rows, column, starts)
        return
    for row, values in zip(rows, sums):
        for start, total in zip(starts, values):
            value = total.to(epilogue.target.dtype)
            if epilogue.residual is not None:
                value += (epilogue.residual + row + column + start).load(value.lanes)
            if epilogue.low is not None:
                value = at_least(value, epilogue.low)
            if epilogue.high is not None:
                value = at_most(value, epilogue.high)
            (epilogue.target + row + column + start).store(value)


def _store_quantized(
    epilogue: Epilogue,
    sums: Sequence[Sequence[Value]],
    rows: Sequence[Operand],
    column: Operand,
    starts: Sequence[int],
) -> None:
    target, width = epilogue.target, len(starts)
    scales = [(epilogue.scales + column + at).load(x.lanes) for at, x in zip(starts, sums[0])]
    scaled = [x.to(np.float32) * scale for values in sums for x, scale in zip(values, scales)]
    limits = np.iinfo(target.dtype)
    low = limits.min if epilogue.low is None else epilogue.low
    high = limits.max if epilogue.high is None else epilogue.high
    fit = epilogue.scaled_sums_fit_int32
    results = quantize(scaled, target.dtype, epilogue.zero_point, low, high, fit_int32=fit)
    for index, row in enumerate(rows):
        (target + row + column).store(concatenate(results[index * width : (index + 1) * width]))
