"""The rows that meet packed weights: padded to whole spans, and perhaps rounded to 8 bits."""

from typing import Any

import numpy as np

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    concatenate,
    constant,
    fold_lanes,
    instruction_set,
    loop,
    quantize,
    round_to_int32,
    select_pointer,
    stack_array,
    when,
)
from armnn_neon.simd.conversions import as_float32
from armnn_neon.simd.packed import PackedProduct

_LEVELS = 127
_SMALLEST_RANGE = 2.0**-119  # Its scale and that scale's reciprocal are normal floats.


def span_record(span: int, product: PackedProduct | None) -> np.dtype[Any]:
    """A span of inputs. `offset` is the sum of its rounded values, times a factor."""
    if product is None:
        return np.dtype([("values", f"V{4 * span}")])
    size = span * np.dtype(product.input).itemsize
    return np.dtype([("values", f"V{size}"), ("scale", np.float32), ("offset", np.int32)])


@exact_kernel
def prepare_rows(
    task: Value,
    source: Pointer,
    target: Pointer,
    rows: Value,
    chunk: Value,
    depth: Value,
    block_size: Value,
    factor: Value,
    *,
    span: int,
    product: PackedProduct | None,
) -> None:
    """Write a record for each span of each block of a task's rows."""
    lanes = instruction_set().lanes
    padded = stack_array(source.dtype, span)
    spans = (depth + block_size - 1) // block_size * ((block_size + span - 1) // span)
    record = Variable(target + task * chunk * spans)
    for row in loop(at_most((task + 1) * chunk, rows), start=task * chunk):
        for block in loop(depth, step=block_size, nonempty=True):
            end = at_most(block + block_size, depth)
            for first in loop(block + block_size, start=block, step=span, nonempty=True):
                values, is_short = source + row * depth + first, first + span > end
                with when(is_short):
                    padded.store(constant(0, source.dtype, span))
                    for position in loop(end - first):
                        padded[position] = values[position]
                values = select_pointer(is_short, padded, values)
                real = [as_float32((values + i).load(lanes)) for i in range(0, span, lanes)]
                if product is None:
                    record.value.view(np.float32).store(concatenate(real))
                else:
                    _store_rounded(real, record.value, factor, product)
                record.value += 1


def _store_rounded(
    real: list[Value], record: Pointer, factor: Value, product: PackedProduct
) -> None:
    # Compared as integers, an infinity or a NaN is the greatest, and then spoils the scale.
    greatest = constant(_SMALLEST_RANGE, np.float32).view(np.int32)
    for x in real:
        greatest = at_least(x.view(np.int32) & 0x7FFFFFFF, greatest)
    extent = fold_lanes(greatest, at_least).view(np.float32)
    levels = [x * (_LEVELS / extent) for x in real]
    rounded = list(map(round_to_int32, levels))
    if product.input == "int8":
        values = concatenate(quantize(levels, np.int8, 0, -128, 127, fit_int32=True))
    else:
        values = concatenate(rounded).to(product.input)
    record.view(product.input).store(values.shuffle(product.input_order(values.lanes)))
    record.field("scale").store(extent * (1 / _LEVELS))
    record.field("offset").store(fold_lanes(sum(rounded[1:], rounded[0]), Value.__add__) * factor)
