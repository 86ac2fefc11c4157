"""When and how an 8-bit depthwise convolution uses the dot product of four bytes."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from armnn_core.backend import Array, WindowAxis, sizes
from armnn_neon.compiler.plan import Plan, cycles_of
from armnn_neon.kernels.arguments import Known, Tiered
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.depthwise import MOST_STRIP_PIXELS
from armnn_neon.kernels.depthwise_dot import (
    GENERAL_PIXELS,
    AnyWindow,
    Strides,
    Window,
    depthwise_dot,
)
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.kernels.small_sums import LARGEST_SCALED_SUM, LARGEST_SUM, ORIGIN, SmallSums
from armnn_neon.lowering import operands
from armnn_neon.lowering.bands import cut_into_bands, slide
from armnn_neon.lowering.depthwise_weights import Summary, Taps
from armnn_neon.lowering.epilogues import repeat_columns, tiered_epilogue
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.runtime.formulas.windows import most_tiles, row_piece_width
from armnn_neon.simd import instruction_set, integer_product, lanes_within

_MOST_UNROLLED_TAPS = 64
_MOST_SUMS = 16  # Of Arm's 32 registers.
_OPEN_TILE_PIXELS = 4  # Few enough to waste little of a short row.


def add_stacked(
    plan: Plan, source: Buffer, geometry: Geometry, taps: Taps, epilogue: Epilogue
) -> bool:
    """Add the step where the processor and the layer suit it. Returns where they do not."""
    layer, product = taps.layer, integer_product(bytes_suffice=True)
    x = layer.inputs[0]
    if product.group < 4 or x.dtype.itemsize > 1:
        return True
    vertical, horizontal, channels = geometry.vertical, geometry.horizontal, geometry.channels
    summary, fold = taps.summary(plan), _fold(geometry.typical)
    window = Window(
        product,
        height=vertical.taps,
        width=horizontal.taps,
        parts=1 if summary.least >= -128 and summary.greatest <= 127 else 2,
        pixels=_tile_pixels(horizontal.outputs // fold),
        lanes=lanes_within(channels * fold),
    )
    if instruction_set().family == "arm":
        window = _for_arm(window, horizontal, channels, fold)
    products = window.stacks * window.parts * window.width
    if summary.greatest > 2 * 127 or window.lanes < 4 or products > _MOST_UNROLLED_TAPS:
        return True
    tile, column_bytes = window.pixels * fold, 4 * window.stacks * channels
    least_run = sizes.ceil_divide(4 * instruction_set().lanes, channels)
    piece_width = sizes.computed(row_piece_width, tile, column_bytes, least_run, *horizontal)
    if piece_width == 0:
        return True
    widest = tile * most_tiles(tile, column_bytes, horizontal.stride)
    stack = horizontal.span(widest if sizes.is_open(piece_width) else piece_width) * channels
    stack += -stack % 16 + 16  # Padding is written in whole registers.
    zero, shift = operands.zero_point(x), np.iinfo(product.input).min - np.iinfo(x.dtype).min
    bias = operands.bias_of(layer) - (zero + shift) * summary.totals.sum(axis=0)
    cycles = cycles_of(layer.output.info.size, (products / 2 + 3) / window.lanes)
    tasks, bands = cut_into_bands(plan, geometry.batch, vertical.outputs, cycles)
    pixels = next(count for count in GENERAL_PIXELS if count <= window.pixels)
    general = AnyWindow(product, 3 if window.width == 3 else None, pixels, window.lanes)
    bias = np.tile(bias.astype(np.int32), fold)
    ending = tiered_epilogue(repeat_columns(epilogue, fold))
    small = _small_sums(ending.special, epilogue.scales, summary)
    plan.add(
        depthwise_dot,
        sizes.select(piece_width > 0, tasks, 0),
        cycles,
        bands=bands,
        down=slide(vertical),
        across=slide(horizontal),
        piece_width=piece_width,
        shortest=tile,
        parts=window.parts,
        flip=Known(np.uint8(abs(shift))),
        source=source.view(np.uint8),
        padding=np.full(stack, zero, x.dtype).view(np.uint8),
        stacked=Scratch(np.int32, window.stacks * stack),
        strides=Strides(horizontal.dilation * channels, horizontal.stride * channels, stack, fold),
        weights=_pack(taps, window, fold),
        bias=Tiered(bias, bias + ORIGIN) if small else bias,
        output_width=horizontal.outputs,
        channels=channels,
        epilogue=Tiered(ending.general, small or ending.special),
        window=Tiered(general, window),
    )
    return sizes.equal(piece_width, 0)


def _fold(geometry: Geometry) -> int:
    """How many neighbouring pixels make whole registers, where that is few."""
    horizontal, lanes = geometry.horizontal, instruction_set().lanes
    fold = lanes // int(np.gcd(geometry.channels, lanes))
    return fold if horizontal.stride == 1 and fold <= min(4, horizontal.outputs // 8) else 1


def _tile_pixels(width: int) -> int:
    """Results are narrowed to bytes four at a time."""
    if sizes.is_open(width):
        return _OPEN_TILE_PIXELS
    choices = range(min(width, MOST_STRIP_PIXELS), 0, -1)
    return min(choices, key=lambda pixels: -(-width // pixels) * (2 * pixels + -(-pixels // 4) + 2))


def _for_arm(window: Window, horizontal: WindowAxis, channels: int, fold: int) -> Window:
    """A tile whose pixels share their loads, and store up to a whole register of bytes each."""
    most = lanes_within(_MOST_SUMS // window.pixels, most=4)
    vectors = math.gcd(channels * fold, most * window.lanes) // window.lanes or 1
    step, remainder = divmod(fold * horizontal.stride, horizontal.dilation)
    return replace(window, vectors=vectors, step=None if remainder else step)


def _small_sums(epilogue: Epilogue, scales: Array | None, summary: Summary) -> SmallSums | None:
    """The quicker form of an epilogue, if no input can take the sums out of its range."""
    target, zero, low = epilogue.target, epilogue.zero_point, epilogue.low
    if instruction_set().family != "arm" or scales is None or target.dtype.itemsize > 1:
        return None
    largest = np.maximum(summary.largest_sums, 1)
    if largest.max() > LARGEST_SUM or (largest * scales).max() > LARGEST_SCALED_SUM:
        return None
    return SmallSums(target, epilogue.scales, zero, low, epilogue.high, bool(zero % 2))


def _pack(taps: Taps, window: Window, fold: int) -> Buffer:
    stacked = (window.parts, -1, window.lanes, window.stacks, 4, window.width)

    def arrange(blocks: Array) -> Array:
        first = np.clip(blocks, -128, 127)
        parts = np.stack([first, blocks - first][: window.parts]).astype(np.int8)
        parts = np.pad(parts, ((0, 0), (0, 0), (0, 0), (0, -window.height % 4), (0, 0)))
        return parts.reshape(stacked).transpose(1, 3, 0, 5, 2, 4)

    return taps.packed(window.lanes, fold, arrange, partial(_unpacked, window), "stacked").view(
        np.int8
    )


def _unpacked(window: Window, content: Array) -> Array:
    packed = (-1, window.stacks, window.parts, window.width, window.lanes, 4)
    blocks = content.view(np.int8).reshape(packed).sum(axis=2).transpose(0, 3, 1, 4, 2)
    return blocks.reshape(len(blocks), window.lanes, -1, window.width)[:, :, : window.height]
