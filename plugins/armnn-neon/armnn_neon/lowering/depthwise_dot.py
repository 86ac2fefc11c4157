"""When and how an 8-bit depthwise convolution uses the dot product of four bytes."""

import numpy as np

from armnn_core.backend import Array, Layer
from armnn_neon.kernels.depthwise_dot import PIECE, ROW, Strides, Window, depthwise_dot
from armnn_neon.kernels.epilogue import Epilogue
from armnn_neon.lowering import operands, packing
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.epilogues import repeat_columns
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.lowering.partition import tiled_ranges
from armnn_neon.lowering.tiles import MOST_STRIP_PIXELS
from armnn_neon.native.memory import Buffer, Scratch
from armnn_neon.simd import instruction_set, integer_product, lanes_within

_PIECE_BYTES = 14 * 1024
_MOST_UNROLLED_TAPS = 64


def add_stacked(
    context: Context,
    layer: Layer,
    source: Buffer,
    geometry: Geometry,
    weights: Array,
    epilogue: Epilogue,
) -> bool:
    """Add the step for `centred` weights, if the processor and the layer are suited to it."""
    x, product = layer.inputs[0], integer_product(bytes_suffice=True)
    if product.group < 4 or x.dtype.itemsize > 1 or weights.max() > 2 * 127:
        return False
    vertical, horizontal, channels = geometry.vertical, geometry.horizontal, geometry.channels
    fold = _fold(geometry)
    window = Window(
        product,
        height=vertical.taps,
        width=horizontal.taps,
        parts=1 if packing.fits_int8(weights) else 2,
        pixels=_tile_pixels(horizontal.outputs // fold),
        lanes=lanes_within(channels * fold),
    )
    pieces = _pieces(geometry, window.pixels * fold, window.stacks)
    taps = window.stacks * window.parts * window.width
    too_narrow = window.lanes < 4 or pieces["run"].min() < 4 * instruction_set().lanes
    if too_narrow or taps > _MOST_UNROLLED_TAPS:
        return False
    row_length = horizontal.size * channels
    rows = np.zeros((geometry.batch, vertical.outputs), ROW)
    rows["source"] = np.arange(geometry.batch)[:, None] * vertical.size * row_length
    rows["top"] = (np.arange(vertical.outputs) * vertical.stride - vertical.before) * row_length
    stack = horizontal.span(int(pieces["pixels"].max())) * channels
    stack += -stack % 16 + 16  # Padding is written in whole registers.
    shift = np.iinfo(product.input).min - np.iinfo(x.dtype).min
    bias = packing.folded_bias(layer, weights, packing.Arithmetic([product], shift))
    cycles = layer.output.info.size / window.lanes * (taps / 2 + 3)
    tasks, rows_per_task = context.plan.split(rows.size, cycles)
    context.plan.add(
        depthwise_dot,
        tasks,
        cycles,
        rows=rows,
        row_count=rows.size,
        rows_per_task=rows_per_task,
        pieces=pieces,
        piece_count=len(pieces),
        source=source,
        image_size=vertical.size * row_length,
        padding=np.full(row_length, operands.zero_point(x), x.dtype),
        stacked=Scratch(np.int32, window.stacks * stack),
        strides=Strides(
            tap_row=vertical.dilation * row_length,
            tap_column=horizontal.dilation * channels,
            pixel=horizontal.stride * channels,
            stack=stack,
            fold=fold,
        ),
        weights=_pack(np.tile(weights, (fold, 1, 1)), window),
        bias=np.tile(bias, fold),
        output_width=horizontal.outputs,
        channels=channels,
        epilogue=repeat_columns(epilogue, fold),
        window=window,
    )
    return True


def _fold(geometry: Geometry) -> int:
    """How many neighbouring pixels make whole registers, where that is few."""
    horizontal, lanes = geometry.horizontal, instruction_set().lanes
    fold = lanes // int(np.gcd(geometry.channels, lanes))
    return fold if horizontal.stride == 1 and fold <= min(4, horizontal.outputs // 8) else 1


def _tile_pixels(width: int) -> int:
    """Results are narrowed to bytes four at a time."""
    choices = range(min(width, MOST_STRIP_PIXELS), 0, -1)
    return min(choices, key=lambda pixels: -(-width // pixels) * (2 * pixels + -(-pixels // 4) + 2))


def _pieces(geometry: Geometry, tile: int, stacks: int) -> Array:
    """Cut a row into runs of whole tiles of `tile` pixels."""
    horizontal, channels = geometry.horizontal, geometry.channels
    count = -(-4 * stacks * horizontal.padded * channels // _PIECE_BYTES)
    pieces = []
    for x, end in tiled_ranges(horizontal.outputs, tile, count):
        pixels, start = end - x, x * horizontal.stride - horizontal.before
        stop = start + horizontal.span(pixels)
        low, high = max(start, 0), min(stop, horizontal.size)
        columns = (low - start, low, high - low, stop - high)
        pieces.append((x, pixels, *(channels * count for count in columns)))
    return np.array(pieces, PIECE)


def _pack(weights: Array, window: Window) -> Buffer:
    first = np.clip(weights, -128, 127)
    parts = np.stack([first, weights - first][: window.parts]).astype(np.int8)
    parts = np.pad(parts, ((0, 0), (0, 0), (0, -window.height % 4), (0, 0)))
    parts = parts.reshape(window.parts, len(weights), window.stacks, 4, window.width)
    starts = packing.block_starts(len(weights), window.lanes)
    blocks = parts[:, np.add.outer(starts, np.arange(window.lanes))]
    return Buffer.of(blocks.transpose(1, 3, 0, 5, 2, 4))
