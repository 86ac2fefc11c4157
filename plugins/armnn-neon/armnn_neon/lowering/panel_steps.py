"""The steps that read panels of weights: products with their epilogues, and gathers."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Program, sizes
from armnn_neon.kernels.arguments import Known, Tiered
from armnn_neon.kernels.buffers import NOTHING, Buffer, Scratch
from armnn_neon.kernels.epilogue import Tap
from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.panel_inputs import prepare_rows, span_record
from armnn_neon.kernels.panel_outputs import Output, PlainOutput
from armnn_neon.kernels.panel_product import (
    MOST_STREAMED_ROWS,
    Methods,
    Tasks,
    methods,
    panel_product,
)
from armnn_neon.kernels.panels import Panels, gather_rows, panel_columns
from armnn_neon.kernels.stored import Floats, Indices
from armnn_neon.lowering import elementwise
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import encode
from armnn_neon.runtime.formulas.products import ROWS_PER_TASK, cut_panels
from armnn_neon.simd import instruction_set, lanes_within
from armnn_neon.simd.packed import PackedProduct, stored_shift

_CACHED_BYTES = 1 << 20  # The size of a second-level cache.


def add_product(
    context: Context,
    layer: Layer,
    fused: Sequence[Layer],
    panels: Panels,
    block_size: int,
    bias: Sequence[Tensor],
) -> None:
    """Add the steps of a product and of the elementwise layers that follow it."""
    may_round = getattr(layer.descriptor, "may_round", False)
    single, _, tiled = general = methods(panels.format.bits, may_round=may_round)
    x = layer.inputs[0]
    inputs = _prepared(context, x, panels, block_size, single.product)
    output, program = _output(
        context, layer.output, bias, fused, min(panel_columns(), panels.columns)
    )
    rows, width = math.prod(x.shape[:-1]), panel_columns()
    depth = panels.span_count * panels.format.span
    weights = depth * panels.columns
    nbytes = weights * panels.format.bits // 8
    per_row = weights // (instruction_set().lanes * (4 if single.product else 2))
    count, threads = -(-panels.columns // width), context.plan.threads
    cycles, tasks, across, chunk = sizes.computed(
        cut_panels, threads, MOST_STREAMED_ROWS, rows, count, nbytes, per_row
    )
    unpacked = Scratch(np.uint32 if tiled.product else np.float32, depth * width)
    with context.plan.specialised_together():
        context.plan.add(
            panel_product,
            tasks,
            cycles,
            tasks=Tasks(ROWS_PER_TASK, chunk, across),
            inputs=inputs,
            rows=rows,
            weights=panels._replace(spans=Tiered(panels.spans or 1, panels.spans)),
            unpacked=unpacked,
            output=output,
            is_cached=Known(context.constant_bytes <= _CACHED_BYTES),
            methods=Tiered(general, _needed(general, rows)),
        )
        if program:
            elementwise.finish_sums(context, program, output.special.code, layer.output)
    if fused and not program:
        elementwise.lower(context, *fused)


def _needed(methods: Methods, rows: int) -> Methods:
    if sizes.is_open(rows):
        return methods
    last = rows % ROWS_PER_TASK
    groups, singles = divmod(last if last <= MOST_STREAMED_ROWS else 0, methods.grouped.rows)
    needs = singles, groups, rows > MOST_STREAMED_ROWS
    return Methods(*(x if is_needed else None for x, is_needed in zip(methods, needs)))


def _output(
    context: Context, sums: Tensor, bias: Sequence[Tensor], fused: Sequence[Layer], width: int
) -> tuple[Tiered, Program | None]:
    """What becomes of the sums, and the program of the `fused` layers if that is part of it."""
    biases = context.buffer(bias[0]) if bias else None
    program = Program.of(fused) if fused else None
    taps = [_tap(context, x, sums) for x in program.inputs] if program else []
    if program and (None in taps or program.output.dtype.itemsize != sums.dtype.itemsize):
        program, taps = None, []
    target, code = (
        context.buffer(program.output if program else sums),
        encode(program) if program else None,
    )
    vectors = Vectors(lanes_within(width))
    special = Output(
        target, sums.dtype, biases, code, list(filter(None, taps)), Known(width), vectors
    )
    given = Floats.of(target.view(sums.dtype)), np.bool_(bool(bias)), Floats.of(biases or NOTHING)
    return Tiered(PlainOutput(*given, width), special), program


def _tap(context: Context, x: Tensor, sums: Tensor) -> Tap | None:
    if x.shape == sums.shape:
        return Tap() if x is sums else Tap(context.buffer(x))
    if x.info.size == 1:
        return Tap(context.buffer(x), single=True)
    is_row = x.shape[-1:] == sums.shape[-1:] == (x.info.size,)
    return Tap(context.buffer(x), per_column=True) if is_row else None


def _prepared(
    context: Context, x: Tensor, panels: Panels, block_size: int, product: PackedProduct | None
) -> Buffer:
    """The rows as records of spans. Products that take the same input share them."""
    span, depth, source = panels.format.span, x.shape[-1], context.buffer(x)
    record, rows = span_record(span, product), math.prod(x.shape[:-1])
    if product is None and x.dtype == np.float32 and panels.span_count * span == depth:
        return source.view(record)
    factor = np.int32(-1)
    if product and not isinstance(panels.zero_points, Buffer):
        factor = stored_shift(product.bits) - panels.zero_points
    key = (source, rows, depth, block_size, span, product, factor)
    if key not in context.prepared:
        context.prepared[key] = Buffer.empty(record, rows * panels.span_count)
        cycles = rows * depth // 2
        tasks, chunk = context.plan.split(rows, cycles)
        context.plan.add(
            prepare_rows,
            tasks,
            cycles,
            source=source,
            target=context.prepared[key],
            rows=rows,
            chunk=chunk,
            depth=depth,
            block_size=block_size,
            factor=factor,
            span=span,
            product=product,
        )
    return context.prepared[key]


def add_gather(
    context: Context, layer: Layer, indices: Tensor, panels: Panels, block_size: int
) -> None:
    """Add the step that writes the real values of the rows that `indices` name."""
    count, cycles = indices.info.size, 4 * layer.output.info.size
    tasks, chunk = context.plan.split(count, cycles)
    context.plan.add(
        gather_rows,
        tasks,
        cycles,
        indices=Indices.of(context.buffer(indices)),
        count=count,
        chunk=chunk,
        weights=panels._replace(spans=panels.spans or 1),
        block_size=block_size,
        depth=layer.output.shape[-1],
        target=context.buffer(layer.output),
        check=context.plan.check(str(layer)),
    )
