"""DepthwiseConvolution."""

from dataclasses import replace

import numpy as np

from armnn_core.backend import Array, Layer
from armnn_neon.kernels.depthwise import ROW, Strip, depthwise
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import operands
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.depthwise_dot import add_stacked
from armnn_neon.lowering.epilogues import product_rule
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.packing import block_starts
from armnn_neon.lowering.tiles import strip_pixels
from armnn_neon.native.memory import Buffer
from armnn_neon.simd import instruction_set, lanes_within

_MOST_UNROLLED_TAPS = 128


def _lower(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    x = layer.inputs[0]
    weights = operands.centred(layer.inputs[1], 2)
    geometry = Geometry.of(layer, weights.shape[1:], groups=x.shape[3])
    if geometry.horizontal.padded == 1:  # A column has the layout of a row, which tiles run along.
        geometry = replace(geometry, vertical=geometry.horizontal, horizontal=geometry.vertical)
        weights = weights.transpose(0, 2, 1)
    multiplier = len(weights) // geometry.channels
    largest = operands.largest_sum(layer, weights) if x.quantization else 0
    # A grouped convolution is fast if each input channel fills a register of outputs.
    is_wide = multiplier > 1 and (x.shape[3] == 1 or multiplier >= instruction_set().lanes)
    if is_wide or weights.shape[2] > _MOST_UNROLLED_TAPS or largest >= 2**31:
        add_constant_product(context, layer, geometry, weights, epilogue)
        return
    source = context.buffer(x)
    if multiplier > 1:
        original, source = source, Buffer.empty(x.dtype, x.info.size * multiplier)
        add_copy(context.plan, original, source, (x.info.size, multiplier), (1, 0), (multiplier, 1))
        geometry = replace(geometry, channels=len(weights))
    if not add_stacked(context, layer, source, geometry, weights, epilogue):
        dtype = np.float32 if largest <= 2**24 else np.int32
        _add_strips(context, layer, source, geometry, weights.astype(dtype), epilogue)


def _add_strips(
    context: Context,
    layer: Layer,
    source: Buffer,
    geometry: Geometry,
    weights: Array,
    epilogue: Epilogue,
) -> None:
    x, channels = layer.inputs[0], geometry.channels
    vertical, horizontal = geometry.vertical, geometry.horizontal
    strip = Strip(
        pixels=strip_pixels(horizontal.outputs, horizontal.taps, horizontal.stride),
        lanes=lanes_within(channels),
        taps=horizontal.taps,
        stride=horizontal.stride,
        dilation=horizontal.dilation,
        left=horizontal.before,
        right=horizontal.after,
    )
    blocks = np.add.outer(block_starts(channels, strip.lanes), np.arange(strip.lanes))
    storage = operands.shared_packing(
        layer, lambda: Buffer.of(weights[blocks].transpose(0, 2, 3, 1)).storage, weights.dtype
    )
    rows, bias = _rows(layer, geometry, weights)
    cycles = layer.output.info.size / strip.lanes * (weights[0].size * 0.6 + 1)
    tasks, rows_per_task = context.plan.split(len(rows), cycles)
    context.plan.add(
        depthwise,
        tasks,
        cycles,
        rows=rows,
        row_count=len(rows),
        rows_per_task=rows_per_task,
        source=source,
        padding=np.full(strip.lanes, operands.zero_point(x), x.dtype),
        weights=Buffer(storage, weights.dtype),
        bias=bias,
        width=horizontal.size,
        output_width=horizontal.outputs,
        channels=channels,
        tap_row_stride=vertical.dilation * horizontal.size * channels,
        block_size=weights[0].size * strip.lanes,
        epilogue=epilogue,
        strip=strip,
    )


def _rows(layer: Layer, geometry: Geometry, weights: Array) -> tuple[Array, Array]:
    """The table of output rows, and a bias for each range of tap rows that occurs in it."""
    vertical = geometry.vertical
    tops = np.arange(vertical.outputs) * vertical.stride - vertical.before
    first = np.clip(-(tops // vertical.dilation), 0, vertical.taps)
    end = np.clip(-((tops - vertical.size) // vertical.dilation), first, vertical.taps)
    images = np.arange(geometry.batch)[:, None] * vertical.size
    rows = np.zeros((geometry.batch, vertical.outputs), ROW)
    row_length = geometry.horizontal.size * geometry.channels
    rows["source"] = (images + tops + first * vertical.dilation) * row_length
    rows["first_tap"], rows["taps"] = first, end - first
    bias = operands.bias_of(layer)
    if zero := operands.zero_point(layer.inputs[0]):
        ranges, kinds = np.unique(np.stack([first, end], axis=1), axis=0, return_inverse=True)
        totals = [weights[:, a:b].sum(axis=(1, 2), dtype=np.int64) for a, b in ranges]
        bias = bias - zero * np.array(totals)
        rows["bias"] = kinds.ravel() * geometry.channels
    return rows.ravel(), bias.astype(weights.dtype)


RULE = product_rule(_lower, operands.refusal)
