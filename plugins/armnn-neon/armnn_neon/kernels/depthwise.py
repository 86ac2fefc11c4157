"""Depthwise convolution, straight from the input.

A tile is one vector of channels at a few neighbouring pixels of a row. Weights are laid out as
[block of channels][tap row][tap column][lane]. They are float32 even for 8-bit layers, whose sums
stay below 2**24 and so are exact; other integer layers have int32 weights.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from armnn_neon.kernels.epilogue import Epilogue, store_tile
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    covering,
    in_order,
    loop,
    multiply_add,
    opaque,
    select_pointer,
)

ROW = np.dtype([(name, np.int64) for name in ("source", "first_tap", "taps", "bias")])
"""An output row. Tap rows in the padding are skipped, and its bias makes up for them."""


@dataclass(frozen=True)
class Strip:
    """The shape of a tile, along the width of the image."""

    pixels: int
    lanes: int
    taps: int
    stride: int
    dilation: int
    left: int
    right: int
    """How far the windows of a row reach into the padding on each side."""

    @property
    def span(self) -> int:
        """The input columns from the first that a tile reads to the last."""
        return (self.pixels - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def uses(self) -> dict[int, list[tuple[int, int]]]:
        """For each input column that a tile reads, in order, the pixels and taps that need it."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(self.pixels):
            for tap in range(self.taps):
                uses.setdefault(pixel * self.stride + tap * self.dilation, []).append((pixel, tap))
        return dict(sorted(uses.items()))


@exact_kernel
def depthwise(
    task: Value,
    rows: Pointer,
    row_count: Value,
    rows_per_task: Value,
    source: Pointer,
    padding: Pointer,
    weights: Pointer,
    bias: Pointer,
    width: Value,
    output_width: Value,
    channels: Value,
    tap_row_stride: Value,
    block_size: Value,
    epilogue: Epilogue,
    *,
    strip: Strip,
) -> None:
    """Compute a task's output rows. `padding` is one vector of the input's zero."""
    lanes, first_row = strip.lanes, task * rows_per_task
    for number in loop(at_most(first_row + rows_per_task, row_count), start=first_row):
        row = (rows + number).record()
        for x in covering(output_width, strip.pixels):
            left = x * strip.stride - strip.left
            inside = {
                column: (left + column).view(np.uint64) < width.view(np.uint64)
                for column in strip.uses()
                if not strip.left <= column < strip.span - strip.right
            }
            corner = source + row.source + left * channels
            output = (number * output_width + x) * channels
            block = Variable(weights + row.first_tap * strip.taps * lanes)
            for channel in covering(channels, lanes):
                initial = (bias + row.bias + channel).load(lanes)
                sums = [Variable(initial) for _ in range(strip.pixels)]
                for tap_row in loop(row.taps):
                    taps = block.value + tap_row * strip.taps * lanes
                    inputs = corner + channel + tap_row * tap_row_stride
                    _add_tap_row(strip, sums, inputs, channels, inside, padding, taps)
                block.value += block_size
                store_tile(epilogue, [[total.value] for total in sums], output, channels, channel)


def _add_tap_row(
    strip: Strip,
    sums: list[Variable[Value]],
    inputs: Pointer,
    channels: Value,
    inside: dict[int, Value],
    padding: Pointer,
    taps: Pointer,
) -> None:
    weight = cache(lambda tap: (taps + tap * strip.lanes).load(strip.lanes))
    previous = 0
    for column, uses in strip.uses().items():
        inputs, previous = opaque(inputs + (column - previous) * channels), column
        address = select_pointer(inside[column], inputs, padding) if column in inside else inputs
        value = address.load(strip.lanes)
        if value.dtype != taps.dtype:
            value = value.to(np.int32).to(taps.dtype)
        for pixel, tap in uses:
            sums[pixel].value = in_order(multiply_add(value, weight(tap), sums[pixel].value))
