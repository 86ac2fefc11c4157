"""BlockFullyConnected and BlockGather."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Program, sizes
from armnn_neon.kernels.block_inputs import prepare_rows, span_record
from armnn_neon.kernels.block_product import Method, Output, Tasks, block_product
from armnn_neon.kernels.epilogue import Tap
from armnn_neon.kernels.panels import Panels, gather_rows, panel_columns
from armnn_neon.lowering import elementwise
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.panels import block_panels
from armnn_neon.lowering.programs import encode
from armnn_neon.native.memory import Buffer, Scratch
from armnn_neon.simd import instruction_set
from armnn_neon.simd.packed import PackedProduct, packed_product
from armnn_neon.simd.target import processor

# Enough to repay the unpacking of a panel many times, and a multiple of every tile's rows.
_ROWS_PER_TASK = 192


def _lower_product(context: Context, layer: Layer, *fused: Layer) -> None:
    x, weights, scales, zero_points, *bias = layer.inputs
    bits = layer.descriptor.bits
    panels = block_panels(bits, weights, scales, zero_points)
    output, rest = _output(context, layer.output, bias, fused)
    block_size = weights.shape[2] * 8 // bits
    _add_product(context, x, panels, block_size, output, may_round=layer.descriptor.may_round)
    if rest:
        elementwise.lower(context, *rest)


def _output(
    context: Context, sums: Tensor, bias: Sequence[Tensor], fused: Sequence[Layer]
) -> tuple[Output, Sequence[Layer]]:
    """What becomes of the sums, and the layers that are left for a step of their own."""
    biases = context.buffer(bias[0]) if bias else None
    program = Program.of(fused) if fused else None
    if program and all(x.shape == sums.shape or _is_row(x, sums) for x in program.inputs):
        taps = [
            Tap() if x is sums else Tap(context.buffer(x), x.shape != sums.shape)
            for x in program.inputs
        ]
        return Output(context.buffer(program.output), sums.dtype, biases, encode(program), taps), ()
    return Output(context.buffer(sums), sums.dtype, biases, None, ()), fused


def _is_row(x: Tensor, of: Tensor) -> bool:
    return x.shape[-1:] == of.shape[-1:] == (x.info.size,)


def _methods(bits: int, *, may_round: bool) -> tuple[Method, Method]:
    """For one row, and for tiles. Integer products keep each sum twice: for a span, and in all."""
    target = instruction_set()
    if may_round and (product := packed_product(bits, 1)):
        rows = 3 if target.registers == 16 else 4 if target.family == "arm" else 6
        return Method(1, product), Method(rows, packed_product(bits, rows))
    return Method(1, None), Method(6 if target.registers == 16 else 8, None)


def _add_product(
    context: Context, x: Tensor, panels: Panels, block_size: int, output: Output, *, may_round: bool
) -> None:
    single, tiled = _methods(panels.format.bits, may_round=may_round)
    inputs = _prepared(context, x, panels, block_size, single.product)
    rows, width = math.prod(x.shape[:-1]), panel_columns()
    depth = panels.span_count * panels.format.span
    weights = depth * panels.columns
    per_cycle = instruction_set().lanes * (4 if single.product else 2)
    reading = weights * panels.format.bits // 8 // processor().memory_bytes_per_cycle
    height = sizes.minimum(rows, _ROWS_PER_TASK)
    cycles = reading + height * (weights // per_cycle)
    across, chunk = context.plan.split(-(-panels.columns // width), cycles)
    down = sizes.ceil_divide(rows, _ROWS_PER_TASK)
    last = None if sizes.is_open(rows) else (rows - 1) % _ROWS_PER_TASK + 1
    has_tiles = last is None or rows >= tiled.rows
    unpacked = Scratch(np.uint32 if tiled.product else np.float32, depth * width)
    context.plan.add(
        block_product,
        across * down,
        cycles * down,
        tasks=Tasks(_ROWS_PER_TASK, chunk, across),
        inputs=inputs,
        rows=rows,
        weights=panels,
        unpacked=unpacked if has_tiles else None,
        output=output,
        single=single if last is None or last < tiled.rows else None,
        tiled=tiled if has_tiles else None,
        width=min(width, panels.columns),
    )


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


def _lower_gather(context: Context, layer: Layer) -> None:
    (*operands, indices), bits = layer.inputs, layer.descriptor.bits
    count, cycles = indices.info.size, 4 * layer.output.info.size
    tasks, chunk = context.plan.split(count, cycles)
    context.plan.add(
        gather_rows,
        tasks,
        cycles,
        indices=context.buffer(indices),
        count=count,
        chunk=chunk,
        weights=block_panels(bits, *operands),
        block_size=operands[0].shape[2] * 8 // bits,
        depth=layer.descriptor.depth,
        target=context.buffer(layer.output),
        check=context.plan.check(str(layer)),
    )


def _refusal(operands: Sequence[Tensor]) -> str | None:
    if not all(x.is_constant for x in operands):
        return "its weights, scales and zero points must be constants"
    return None if operands[0].info.size else "it has no weights"


PRODUCT = Rule(
    _lower_product,
    lambda layer: _refusal(layer.inputs[1:4]),
    lambda layer, group: elementwise.RULE.fuses(group[0], group),
)
GATHER = Rule(_lower_gather, lambda layer: _refusal(layer.inputs[:3]))
