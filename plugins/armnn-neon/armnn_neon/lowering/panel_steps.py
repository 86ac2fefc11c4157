"""The steps that read panels of weights: products with their epilogues, and gathers."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Program, sizes
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.epilogue import Tap
from armnn_neon.kernels.panel_inputs import prepare_rows, span_record
from armnn_neon.kernels.panel_product import Method, Output, Tasks, panel_product
from armnn_neon.kernels.panels import Panels, gather_rows, panel_columns
from armnn_neon.lowering import elementwise
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import encode
from armnn_neon.runtime.formulas.products import ROWS_PER_TASK, cut_panels
from armnn_neon.simd import instruction_set
from armnn_neon.simd.packed import PackedProduct, packed_product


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
    single, tiled = _methods(panels.format.bits, may_round=may_round)
    x = layer.inputs[0]
    inputs = _prepared(context, x, panels, block_size, single.product)
    output, rest = _output(context, layer.output, bias, fused)
    rows, width = math.prod(x.shape[:-1]), panel_columns()
    depth = panels.span_count * panels.format.span
    weights = depth * panels.columns
    nbytes = weights * panels.format.bits // 8
    per_row = weights // (instruction_set().lanes * (4 if single.product else 2))
    count, threads = -(-panels.columns // width), context.plan.threads
    cycles, tasks, across, chunk = sizes.computed(cut_panels, threads, rows, count, nbytes, per_row)
    last = None if sizes.is_open(rows) else (rows - 1) % ROWS_PER_TASK + 1
    has_tiles = last is None or rows >= tiled.rows
    unpacked = Scratch(np.uint32 if tiled.product else np.float32, depth * width)
    context.plan.add(
        panel_product,
        tasks,
        cycles,
        tasks=Tasks(ROWS_PER_TASK, chunk, across),
        inputs=inputs,
        rows=rows,
        weights=panels,
        unpacked=unpacked if has_tiles else None,
        output=output,
        single=single if last is None or last < tiled.rows else None,
        tiled=tiled if has_tiles else None,
        width=min(width, panels.columns),
    )
    if rest:
        elementwise.lower(context, *rest)


def _output(
    context: Context, sums: Tensor, bias: Sequence[Tensor], fused: Sequence[Layer]
) -> tuple[Output, Sequence[Layer]]:
    """What becomes of the sums, and the layers that are left for a step of their own."""
    biases = context.buffer(bias[0]) if bias else None
    if fused:
        program = Program.of(fused)
        if None not in (taps := [_tap(context, x, sums) for x in program.inputs]):
            target = context.buffer(program.output)
            return Output(target, sums.dtype, biases, encode(program), list(filter(None, taps))), ()
    return Output(context.buffer(sums), sums.dtype, biases, None, ()), fused


def _tap(context: Context, x: Tensor, sums: Tensor) -> Tap | None:
    if x.shape == sums.shape:
        return Tap() if x is sums else Tap(context.buffer(x))
    if x.info.size == 1:
        return Tap(context.buffer(x), single=True)
    is_row = x.shape[-1:] == sums.shape[-1:] == (x.info.size,)
    return Tap(context.buffer(x), per_column=True) if is_row else None


def _methods(bits: int, *, may_round: bool) -> tuple[Method, Method]:
    """For one row, and for tiles. Integer products keep each sum twice: for a span, and in all."""
    target = instruction_set()
    if may_round and (product := packed_product(bits, 1)):
        rows = 3 if target.registers == 16 else 4 if target.family == "arm" else 6
        return Method(1, product), Method(rows, packed_product(bits, rows))
    return Method(1, None), Method(6 if target.registers == 16 else 8, None)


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
        factor = product.weight_shift - panels.zero_points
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
        indices=context.buffer(indices),
        count=count,
        chunk=chunk,
        weights=panels,
        block_size=block_size,
        depth=layer.output.shape[-1],
        target=context.buffer(layer.output),
        check=context.plan.check(str(layer)),
    )
