"""The product of rows of floats and weights that stay packed.

A few rows meet the words as they come from memory, so the arithmetic hides behind the reading.
For more rows, a panel is first unpacked into the thread's scratch memory, where tiles read it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.gemm import Depth, Tile, multiply, store_sums
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.panel_outputs import Output, PlainOutput
from armnn_neon.kernels.panels import Panels, Span, panel_columns
from armnn_neon.kernels.stored import Floats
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
    loop,
    multiply_add,
    prefetch,
    select,
    stack_array,
    when,
)
from armnn_neon.simd.packed import PackedProduct, Sums, packed_product, stored_shift

MOST_STREAMED_ROWS = 16
# Streamed rows read so many panels in turn, far apart. A core's prefetchers then keep more reads in
# flight: on Zen 3 four streams arrive 1.4 times as fast as one.
_STREAMS = 4
_AHEAD_BYTES = 2048  # Zen 5 needs 8 KiB in flight to read at its full rate.
_LINE_BYTES = 64
_TILES_TO_PREFETCH = 6  # So many tiles of integer products prefetch the whole of the next panel.

_Scaled = tuple[Value, Value]
"""The sums of a span, and their scales."""


@dataclass(frozen=True)
class Method:
    """How `rows` rows are multiplied at once: by an integer product, or else in float32."""

    rows: int
    product: PackedProduct | None


class Methods(NamedTuple):
    """Streamed rows go in groups, and those that are left go singly. Both give the same bits."""

    single: Any
    grouped: Any
    tiled: Any


def methods(bits: int, *, may_round: bool) -> Methods:
    """A tile of integer products keeps each sum twice: for a span, and in all."""
    target = instruction_set()
    if may_round and (product := packed_product(bits, 1)):
        rows = 3 if target.registers == 16 else 4 if target.family == "arm" else 6
        grouped, tiled = (Method(x, packed_product(bits, x)) for x in (min(rows, 4), rows))
        return Methods(Method(1, product), grouped, tiled)
    heights = (1, 2, 6) if target.registers == 16 else (1, 4, 8)
    return Methods(*(Method(rows, None) for rows in heights))


class Tasks(NamedTuple):
    """Each has so many `rows` and `panels`. There are `across` of them for the same rows."""

    rows: Any
    panels: Any
    across: Any


class _Range(NamedTuple):
    first: Value
    size: Value


@exact_kernel
def panel_product(
    task: Value,
    tasks: Tasks,
    inputs: Pointer,
    rows: Value,
    weights: Panels,
    unpacked: Pointer | None,
    output: Output | PlainOutput,
    is_cached: Value,
    *,
    methods: Methods,
) -> None:
    """`inputs` are records of spans. A method that no task needs may be None.

    Where the weights stay in the cache from run to run, one stream without prefetching is best.
    """
    streaming, tiled = [x for x in (methods.grouped, methods.single) if x], methods.tiled
    first_row, first_panel = task // tasks.across * tasks.rows, task % tasks.across * tasks.panels
    own_rows = _Range(first_row, at_most(tasks.rows, rows - first_row))
    left = (weights.columns - 1) // panel_columns() + 1 - first_panel
    panels = _Range(first_panel, at_most(tasks.panels, left))
    has_many = own_rows.size > MOST_STREAMED_ROWS
    for is_tiled in branch(has_many) if streaming and tiled else [not streaming]:
        if is_tiled:
            assert unpacked
            results = _by_tiles(tiled, inputs, own_rows, weights, panels, unpacked, output)
        else:
            results = _streamed(streaming, inputs, own_rows, weights, panels, is_cached)
        for sums, row, panel in results:
            column = weights.first_column(panel)
            output.store(sums, row * weights.columns + column, column)


def _streamed(
    methods: list[Method],
    inputs: Pointer,
    rows: _Range,
    weights: Panels,
    panels: _Range,
    is_cached: Value,
) -> Iterator[tuple[Pointer, Value, Value]]:
    """Loop over the sums of each row and panel. They are held as [row][stream][column]."""
    width, pitch = panel_columns(), _STREAMS * panel_columns()
    held = stack_array(np.float32, MOST_STREAMED_ROWS * pitch)
    scales = stack_array(np.float32, width)  # A group of rows has no registers to spare for them.
    apart = select(is_cached, panels.size, (panels.size + _STREAMS - 1) // _STREAMS)
    for offset in loop(apart, nonempty=True):
        panel, streams = panels.first + offset, (panels.size - offset + apart - 1) // apart
        for row in loop(rows.size, nonempty=True):
            (held + row * pitch).store(constant(0, np.float32, pitch))
        records = Variable(inputs + rows.first * weights.span_count)
        for first in weights.walk(panel):
            for stream in loop(streams, nonempty=True):
                span = weights.beside(first, stream * apart)
                with when(~is_cached):
                    _prefetch_span(span)
                if isinstance(span.scales, Floats):
                    scales.store(span.scales.read(0, width))
                    span = span._replace(scales=scales)
                for method, top in _groups(methods, rows.size):
                    group = [top + i for i in range(method.rows)]
                    starts = [records.value + row * weights.span_count for row in group]
                    for row, parts in zip(group, _span_sums(method.product, starts, span)):
                        _add_to(held + row * pitch + stream * width, parts)
            records.value += 1
        for row in loop(rows.size, nonempty=True):
            for stream in loop(streams, nonempty=True):
                yield held + row * pitch + stream * width, rows.first + row, panel + stream * apart


def _groups(methods: list[Method], count: Value) -> Iterator[tuple[Method, Value]]:
    """Loop over `count` rows, with each method for as many as it can take."""
    first = constant(0)
    for method in methods:
        stop = count - (count.view(np.uint64) % method.rows).view(np.int64)
        for top in loop(stop, start=first, step=method.rows):
            yield method, top
        first = stop


def _span_sums(
    product: PackedProduct | None, records: list[Pointer], span: Span
) -> Iterator[list[_Scaled]]:
    if product:
        return _rounded_sums(records, span, product, product.steps(span.registers()))
    return _float_sums([record.view(np.float32) for record in records], span)


def _add_to(totals: Pointer, parts: list[_Scaled]) -> None:
    for half, (sums, scales) in enumerate(parts):
        place = totals + half * sums.lanes
        place.store(multiply_add(sums, scales, place.load(sums.lanes)))


def _by_tiles(
    method: Method,
    inputs: Pointer,
    rows: _Range,
    weights: Panels,
    panels: _Range,
    unpacked: Pointer,
    output: Output | PlainOutput,
) -> Iterator[tuple[Pointer, Value, Value]]:
    """Loop over the sums of each row and panel."""
    width = panel_columns()
    held = stack_array(np.float32, method.rows * width)
    span_lines = weights.format.words * width * 4 // _LINE_BYTES
    lines = -(-span_lines // _TILES_TO_PREFETCH) if method.product else 1
    for panel in loop(panels.first + panels.size, start=panels.first, nonempty=True):
        _unpack(weights, panel, method.product, unpacked)
        ahead = _line_by_line(weights, panel + 1, lines)
        for offset in covering(rows.size, method.rows):
            first = rows.first + offset
            starts = [inputs + (first + i) * weights.span_count for i in range(method.rows)]
            for row in loop(first + method.rows, start=first, nonempty=True):
                output.prefetch(row * weights.columns + weights.first_column(panel) + width - 1)
            if method.product:
                sums = _rounded_tile(starts, weights, panel, method.product, unpacked, ahead)
            else:
                tile = Tile(FLOAT_PRODUCT, method.rows, width, unroll=4)
                depth = Depth(weights.span_count * weights.format.span)
                starts = [start.view(np.float32) for start in starts]
                sums = multiply(tile, starts, constant(0), depth, unpacked, None, ahead)
            store_sums(sums, [held + i * width for i in range(method.rows)])
            for row in loop(method.rows, nonempty=True):
                yield held + row * width, first + row, panel


def _unpack(weights: Panels, panel: Value, product: PackedProduct | None, target: Pointer) -> None:
    """As real weights; or for each span, its float32 scales and the registers of the product."""
    cursor = Variable(target)
    for span in weights.walk(panel):
        scales = [span.scale(half) for half in range(2)]
        if product:
            steps: Iterator[list[Value]] = chain([scales], product.steps(span.registers()))
        else:
            steps = ([x * scale for x, scale in zip(row, scales)] for row in span.floats())
        for register in chain.from_iterable(steps):
            cursor.value.store(register.view(target.dtype))
            cursor.value += register.lanes


def _float_sums(inputs: list[Pointer], span: Span) -> Iterator[list[_Scaled]]:
    # Each row has two chains for each half, as a sum takes several cycles to be ready.
    rows: list[Sums] = [[] for _ in inputs]
    for position, values in enumerate(span.floats()):
        for row, chains in zip(inputs, rows):
            x = row[position]
            if position < 2:
                chains.append([weight * x for weight in values])
            else:
                sums = chains[position % 2]
                sums[:] = [in_order(multiply_add(w, x, s)) for w, s in zip(values, sums)]
    for chains in rows:
        yield [(even + odd, span.scale(half)) for half, (even, odd) in enumerate(zip(*chains))]


def _rounded_sums(
    records: list[Pointer], span: Span, product: PackedProduct, steps: Iterator[list[Value]]
) -> Iterator[list[_Scaled]]:
    values = [record.view(product.input) for record in records]
    fields = [_field_reader(record, is_alone=len(records) == 1) for record in records]
    sums = product.sums(
        values, span.format.span, steps, lambda row: _offsets(span, fields[row]("offset"), product)
    )
    for field, row in zip(fields, sums):
        level = field("scale")
        yield [(x.to(np.float32), span.scale(half) * level) for half, x in enumerate(row)]


def _field_reader(record: Pointer, *, is_alone: bool) -> Callable[[str], Value]:
    """Reads a record's scale or offset. On Arm a single row waits for loads, so one gets both."""
    if not is_alone or instruction_set().family != "arm":
        return lambda name: record.field(name).load()
    ending = in_order(((record + 1).view(np.int32) - 4).load(4))
    return {"scale": ending[2:3].view(np.float32), "offset": ending[3:]}.__getitem__


def _rounded_tile(
    inputs: list[Pointer],
    weights: Panels,
    panel: Value,
    product: PackedProduct,
    unpacked: Pointer,
    ahead: Callable[[], None],
) -> Sums:
    zero = constant(0, np.float32, instruction_set().lanes)
    totals, number = [[Variable(zero), Variable(zero)] for _ in inputs], Variable(constant(0))
    width = panel_columns()
    size = width + weights.format.span * np.dtype(product.input).itemsize // 4 * width
    for span in weights.walk(panel):
        ahead()
        start = unpacked + number.value * size
        steps = _unpacked_steps(start + width, 2 * product.instruction.rows)
        span = span._replace(scales=start.view(np.float32))
        records = [row + number.value for row in inputs]
        for parts, row in zip(_rounded_sums(records, span, product, steps), totals):
            for part, total in zip(parts, row):
                total.value = in_order(multiply_add(*part, total.value))
        number.value += 1
    return [[total.value for total in row] for row in totals]


def _offsets(span: Span, offset: Value, product: PackedProduct) -> list[Value]:
    """What the zero points take from the sums. One that all share is already in the record."""
    offset = offset.splat(instruction_set().lanes)
    if isinstance(span.zero_points, Value):
        return [offset, offset]
    return [offset * (span.zero_point(half) - stored_shift(product.bits)) for half in range(2)]


def _unpacked_steps(start: Pointer, registers: int) -> Iterator[list[Value]]:
    lanes = instruction_set().lanes
    for first in count(step=registers):
        yield [(start + (first + i) * lanes).load(lanes) for i in range(registers)]


def _prefetch_span(span: Span) -> None:
    nbytes = span.format.words * panel_columns() * span.words.dtype.itemsize
    for line in range(0, nbytes, _LINE_BYTES):
        prefetch(span.words.view(np.uint8) + (_AHEAD_BYTES + line))
    if isinstance(span.scales, Floats):
        prefetch(span.scales.at(-(-_AHEAD_BYTES // nbytes) * panel_columns()).halves)


def _line_by_line(weights: Panels, panel: Value, lines: int) -> Callable[[], None]:
    """A function that prefetches the next `lines` of a panel each time it is called."""
    nbytes = weights.panel_words * weights.words.dtype.itemsize
    start, done = weights.words.view(np.uint8) + panel * nbytes, Variable(constant(0))

    def advance() -> None:
        for line in range(lines):
            prefetch(start + done.value + line * _LINE_BYTES)
        done.value = at_most(done.value + lines * _LINE_BYTES, nbytes)

    return advance
