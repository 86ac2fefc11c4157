"""DepthwiseConvolution."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from armnn_core.backend import Array, Layer, WindowAxis, sizes
from armnn_neon.compiler.plan import Plan, cycles_of
from armnn_neon.kernels.arguments import Tiered
from armnn_neon.kernels.buffers import Buffer
from armnn_neon.kernels.depthwise import (
    MOST_STRIP_PIXELS,
    TAIL_PIXELS,
    AnyStrip,
    Bias,
    Strip,
    depthwise,
    general_windows,
    strips_for_any_width,
)
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.packing import Strided
from armnn_neon.lowering import operands
from armnn_neon.lowering.bands import cut_into_bands, slide
from armnn_neon.lowering.constant_weights import add_constant_product
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.depthwise_dot import add_stacked
from armnn_neon.lowering.depthwise_weights import Taps
from armnn_neon.lowering.epilogues import product_rule, tiered_epilogue
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.variable_weights import add_variable_convolution, pack_floats
from armnn_neon.simd import FLOAT16_PRODUCT, instruction_set, lanes_within

_MOST_UNROLLED_TAPS = 128


def _lower(context: Context, layer: Layer, epilogue: Epilogue) -> None:
    x, plan, (*window, channels) = layer.inputs[0], context.plan, layer.inputs[1].shape
    groups = int(x.shape[3])  # The layer's validation has pinned it.
    geometry = original = replace(Geometry.of(layer, tuple(window), groups), channels=groups)
    # A column has the layout of a row, which tiles run along.
    taps = Taps(layer, transposed=geometry.horizontal.padded == 1)
    if taps.transposed:
        geometry = replace(geometry, vertical=geometry.horizontal, horizontal=geometry.vertical)
    multiplier = channels // groups
    largest = taps.summary(plan).largest_sums.max() if x.quantization else 0
    # A grouped convolution is fast if each input channel fills a register of outputs.
    is_wide = multiplier > 1 and (groups == 1 or multiplier >= instruction_set().lanes)
    if is_wide or geometry.horizontal.taps > _MOST_UNROLLED_TAPS or largest >= 2**31:
        add = add_constant_product if layer.inputs[1].is_constant else add_variable_convolution
        add(context, layer, original, epilogue, column_axis=2)
        return
    source = context.buffer(x)
    if multiplier > 1:
        single, source = source, Buffer.empty(x.dtype, x.info.size * multiplier)
        with plan.only_where(x.info.size > 0):
            add_copy(plan, single, source, (x.info.size, multiplier), (1, 0), (multiplier, 1))
        geometry = replace(geometry, channels=channels)
    if (remains := add_stacked(plan, source, geometry, taps, epilogue)) is not False:
        with plan.only_where(remains):
            exact = np.float32 if largest <= 2**24 else np.int32
            dtype = exact if x.quantization else x.dtype
            _add_strips(context, source, geometry, taps, dtype, epilogue)


def _add_strips(
    context: Context,
    source: Buffer,
    geometry: Geometry,
    taps: Taps,
    dtype: DTypeLike,
    epilogue: Epilogue,
) -> None:
    plan = context.plan
    x, output, channels = taps.layer.inputs[0], taps.layer.output, geometry.channels
    vertical, horizontal, lanes = geometry.vertical, geometry.horizontal, lanes_within(channels)
    if dtype == np.float16:
        lanes = FLOAT16_PRODUCT.lanes
    lanes = 1 if lanes == 2 else lanes  # Too rare to have general kernels.
    general: tuple[object, ...] = (None, AnyStrip(TAIL_PIXELS, lanes), 0)
    is_common = (lanes, horizontal.taps, horizontal.stride) in general_windows(x.dtype)
    if is_common and horizontal.dilation == 1 and dtype != np.int32:
        general = _for_any_width(horizontal, *strips_for_any_width(lanes, *horizontal[2:5]))
    strip, tail, whole_width = map(Tiered, general, _strips(horizontal, lanes))
    cycles = cycles_of(output.info.size, (vertical.taps * horizontal.taps * 0.6 + 1) / lanes)
    tasks, bands = cut_into_bands(plan, geometry.batch, vertical.outputs, cycles)
    plan.add(
        depthwise,
        tasks,
        cycles,
        bands=bands,
        down=slide(vertical),
        source=source,
        padding=np.full(lanes, operands.zero_point(x), x.dtype),
        weights=_weights(context, taps, geometry, lanes, dtype),
        bias=_bias(plan, taps, dtype),
        across=slide(horizontal),
        output_width=horizontal.outputs,
        whole_width=whole_width,
        channels=channels,
        epilogue=tiered_epilogue(epilogue),
        strip=strip,
        tail=tail,
    )


def _strips(axis: WindowAxis, lanes: int) -> tuple[Strip, Strip | None, int]:
    """The usual tile, the one for the end of a row of open width, and the pixels before that end.

    Open padding is expected to be at most SAME's. Rows that have more take only the second tile.
    """
    window = (lanes, axis.taps, axis.stride, axis.dilation)
    if not sizes.is_open(*axis):
        pixels = _strip_pixels(axis.outputs, axis.taps, axis.stride)
        return Strip(pixels, *window, axis.before, axis.after), None, axis.outputs
    strip, tail = strips_for_any_width(*window)
    left = strip.left if sizes.is_open(axis.before) else axis.before
    right = max(left, strip.right) if sizes.is_open(axis.after) else axis.after
    return _for_any_width(axis, replace(strip, left=left, right=right), tail)


def _strip_pixels(width: int, taps: int, stride: int) -> int:
    """How many pixels of a row of `width` a depthwise tile should have."""

    def cycles(pixels: int) -> float:
        loads = (pixels - 1) * stride + 2 * taps
        return -(-width // pixels) * (max(pixels / 2, 3) * taps + loads / 4 + 2)

    return min(range(min(width, MOST_STRIP_PIXELS), 0, -1), key=cycles)


def _for_any_width(axis: WindowAxis, strip: Strip, tail: Strip) -> tuple[Strip, Strip, int]:
    rest = axis.outputs % strip.pixels
    whole = axis.outputs - sizes.select(rest <= tail.pixels, rest, 0)
    is_covered = (axis.before <= strip.left) & (axis.after <= strip.right)
    return strip, tail, sizes.select((axis.outputs >= strip.pixels) & is_covered, whole, 0)


def _weights(
    context: Context, taps: Taps, geometry: Geometry, lanes: int, dtype: DTypeLike
) -> Buffer:
    weights, window = taps.layer.inputs[1], (geometry.vertical.taps, geometry.horizontal.taps)
    if not weights.is_constant:
        channels = geometry.channels
        matrix = Strided(context.buffer(weights), math.prod(window), channels, channels, 1)
        return pack_floats(context.plan, matrix, 1, 0, lanes, lanes)
    return taps.packed(
        lanes,
        1,
        lambda blocks: blocks.transpose(0, 2, 3, 1).astype(dtype),
        partial(_unpacked, np.dtype(dtype), (*window, lanes)),
        np.dtype(dtype),
    ).view(dtype)


def _unpacked(dtype: np.dtype[Any], block: tuple[int, ...], packed: Array) -> Array:
    return packed.view(dtype).reshape(-1, *block).transpose(0, 3, 1, 2)


def _bias(plan: Plan, taps: Taps, dtype: DTypeLike) -> Bias | Tiered:
    x, bias = taps.layer.inputs[0], operands.bias_of(taps.layer)
    if not x.quantization:
        return Bias(bias.astype(dtype))
    zero = operands.zero_point(x)
    above = zero * np.pad(taps.summary(plan).totals, ((1, 0), (0, 0))).cumsum(axis=0)
    both = Bias(Buffer.of((bias + above).astype(dtype)), Buffer.of((-above).astype(dtype)))
    return both if zero else Tiered(both, Bias(both.first))


RULE = product_rule(_lower, operands.refusal)
