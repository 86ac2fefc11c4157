"""The product of rows of floats and weights that stay packed.

A single row meets the words as they come from memory. For more rows, a panel is first unpacked
into the thread's scratch memory, where tiles of rows read it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Tap
from armnn_neon.kernels.gemm import Depth, Tile, multiply
from armnn_neon.kernels.panels import Panels, Span, panel_columns
from armnn_neon.kernels.programs import Code, evaluate
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    FLOAT_PRODUCT,
    Pointer,
    Value,
    Variable,
    at_most,
    branch,
    constant,
    covering,
    in_order,
    instruction_set,
    lanes_within,
    loop,
    multiply_add,
    prefetch,
    stack_array,
)
from armnn_neon.simd.conversions import cast
from armnn_neon.simd.packed import PackedProduct, Sums


@dataclass(frozen=True)
class Method:
    """How `rows` rows are multiplied at once: by an integer product, or else in float32."""

    rows: int
    product: PackedProduct | None


class Output(NamedTuple):
    """Sums gain the bias, become `dtype`, go through any program, and are stored."""

    target: Any
    dtype: np.dtype[Any]
    bias: Any
    code: Code | None
    taps: Sequence[Tap]


class Tasks(NamedTuple):
    """Each has so many `rows` and `panels`. There are `across` of them for the same rows."""

    rows: Any
    panels: Any
    across: Any


@exact_kernel
def block_product(
    task: Value,
    tasks: Tasks,
    inputs: Pointer,
    rows: Value,
    weights: Panels,
    unpacked: Pointer | None,
    output: Output,
    *,
    single: Method | None,
    tiled: Method | None,
    width: int,
) -> None:
    """`inputs` are records of spans, and `width` is the columns of a panel that are not padding."""
    first_row, first_panel = task // tasks.across * tasks.rows, task % tasks.across * tasks.panels
    height = at_most(tasks.rows, rows - first_row)
    end = at_most(first_panel + tasks.panels, (weights.columns - 1) // panel_columns() + 1)
    for is_tiled in branch(height >= tiled.rows) if single and tiled else [not single]:
        method = tiled if is_tiled else single
        assert method
        scratch = unpacked if is_tiled else None
        for panel in loop(end, start=first_panel, nonempty=True):
            column = weights.first_column(panel)
            if scratch is not None:
                _unpack(weights, panel, method.product, scratch)
            for offset in covering(height, method.rows):
                row = first_row + offset
                starts = [inputs + (row + i) * weights.span_count for i in range(method.rows)]
                if is_tiled:
                    _prefetch_output(output, row, method.rows, weights.columns, column)
                if method.product:
                    sums = _rounded_sums(starts, weights, panel, method.product, scratch)
                else:
                    sums = _float_sums(starts, weights, panel, scratch)
                _finish(output, sums, row, weights.columns, column, width)


def _unpack(weights: Panels, panel: Value, product: PackedProduct | None, target: Pointer) -> None:
    """As the registers that the product takes, or as real weights."""
    cursor = Variable(target)
    for span in weights.walk(panel):
        if product:
            steps = product.steps(span.registers())
        else:
            scales = [span.scale(half) for half in range(2)]
            steps = ([x * scale for x, scale in zip(row, scales)] for row in span.floats())
        for register in (x for step in steps for x in step):
            cursor.value.store(register.view(target.dtype))
            cursor.value += register.lanes


def _float_sums(
    inputs: list[Pointer], weights: Panels, panel: Value, unpacked: Pointer | None
) -> Sums:
    size = weights.format.span
    inputs = [row.view(np.float32) for row in inputs]
    if unpacked is not None:
        tile = Tile(FLOAT_PRODUCT, len(inputs), panel_columns(), unroll=4)
        return multiply(tile, inputs, constant(0), Depth(weights.span_count * size), unpacked, None)
    totals, row = _zeros(1)[0], Variable(inputs[0])
    for span in weights.walk(panel):
        chains: Sums = []  # Two for each half, as a sum takes several cycles to be ready.
        for position, values in enumerate(span.floats()):
            x = row.value[position]
            if position < 2:
                chains.append([weight * x for weight in values])
            else:
                chain = chains[position % 2]
                chain[:] = [in_order(multiply_add(w, x, s)) for w, s in zip(values, chain)]
        for half, (total, even, odd) in enumerate(zip(totals, *chains)):
            total.value = multiply_add(even + odd, span.scale(half), total.value)
        row.value += size
    return [[total.value for total in totals]]


def _rounded_sums(
    inputs: list[Pointer],
    weights: Panels,
    panel: Value,
    product: PackedProduct,
    unpacked: Pointer | None,
) -> Sums:
    totals, number = _zeros(len(inputs)), Variable(constant(0))
    size = weights.format.span * np.dtype(product.input).itemsize // 4 * panel_columns()
    for span in weights.walk(panel):
        records = [row + number.value for row in inputs]
        if unpacked is None:
            steps = product.steps(span.registers())
        else:
            steps = _unpacked_steps(unpacked + number.value * size, 2 * product.instruction.rows)
        values = [record.view(product.input) for record in records]
        initial = [_offsets(span, record, product) for record in records]
        sums = product.sums(values, weights.format.span, steps, initial)
        scales = [span.scale(half) for half in range(2)]
        for record, row, kept in zip(records, sums, totals):
            step = record.field("scale").load()
            for exact, scale, total in zip(row, scales, kept):
                real = multiply_add(exact.to(np.float32), scale * step, total.value)
                total.value = in_order(real)
        number.value += 1
    return [[total.value for total in row] for row in totals]


def _offsets(span: Span, record: Pointer, product: PackedProduct) -> list[Value]:
    """What the zero points take from the sums. One that all share is already in the record."""
    offset = record.field("offset").load().splat(instruction_set().lanes)
    if isinstance(span.zero_points, Value):
        return [offset, offset]
    return [offset * (span.zero_point(half) - product.weight_shift) for half in range(2)]


def _unpacked_steps(start: Pointer, registers: int) -> Iterator[list[Value]]:
    lanes = instruction_set().lanes
    for first in count(step=registers):
        yield [(start + (first + i) * lanes).load(lanes) for i in range(registers)]


def _zeros(rows: int) -> list[list[Variable[Value]]]:
    zero = constant(0, np.float32, instruction_set().lanes)
    return [[Variable(zero), Variable(zero)] for _ in range(rows)]


def _prefetch_output(output: Output, row: Value, rows: int, stride: Value, column: Value) -> None:
    streams = [tap.data for tap in output.taps if tap.data is not None and not tap.per_column]
    for offset in loop(rows, nonempty=True):
        for stream in output.target, *streams:
            prefetch(stream + (row + offset) * stride + column + panel_columns() - 1)


def _finish(
    output: Output, sums: Sums, first_row: Value, stride: Value, first_column: Value, width: int
) -> None:
    """The sums wait on the stack, so that a long program is compiled once, not for each of them."""
    columns, lanes = panel_columns(), lanes_within(width)
    held = stack_array(np.float32, len(sums) * columns)
    for position, value in enumerate(x for row in sums for x in row):
        (held + position * value.lanes).store(value)
    for row in loop(len(sums), nonempty=True):
        for start in covering(constant(width), lanes):
            value, column = (held + row * columns + start).load(lanes), first_column + start
            if output.bias is not None:
                value += cast((output.bias + column).load(lanes), np.float32)
            value, offset = cast(value, output.dtype), (first_row + row) * stride + column
            if output.code is not None:
                operands = [
                    value
                    if tap.data is None
                    else (tap.data + (column if tap.per_column else offset)).load(lanes)
                    for tap in output.taps
                ]
                value = evaluate(output.code, operands).splat(lanes)
            (output.target + offset).store(value)
