"""Depthwise convolution, straight from the input.

A tile is one vector of channels at a few neighbouring pixels of a row. Weights are laid out as
[block of channels][tap row][tap column][lane]. They are float32 even for 8-bit layers, whose sums
stay below 2**24 and so are exact; other integer layers have int32 weights.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.bands import Bands, Slide
from armnn_neon.kernels.epilogue import Epilogue, store_tile
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_most,
    clamp,
    constant,
    covering,
    in_order,
    loop,
    multiply_add,
    opaque,
    select_pointer,
    when,
)


class Bias(NamedTuple):
    """What sums start from. Tap rows in the padding are skipped, and this makes up for them.

    Where the input has a zero point, it is `first[first tap row] + stop[the one after the last]`.
    """

    first: Any
    stop: Any = None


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
    """How far, at most, a tile reaches beyond the input on each side."""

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
    bands: Bands,
    down: Slide,
    source: Pointer,
    padding: Pointer,
    weights: Pointer,
    bias: Bias,
    width: Value,
    before: Value,
    output_width: Value,
    whole_width: Value,
    channels: Value,
    epilogue: Epilogue,
    *,
    strip: Strip,
    tail: Strip | None,
) -> None:
    """Compute a task's output rows. `padding` is one vector of the input's zero.

    `strip` covers the first `whole_width` pixels, which are none or at least one tile. `tail`
    covers the rest, and may overhang the row.
    """
    lanes, row_length = strip.lanes, width * channels
    tap_row_size = strip.taps * lanes

    def compute(tile: Strip, number: Value, x: Value) -> None:
        left = x * tile.stride - before
        inside = {
            column: (left + column).view(np.uint64) < width.view(np.uint64)
            for column in tile.uses()
            if not tile.left <= column < tile.span - tile.right
        }
        corner, output = row + left * channels, (number * output_width + x) * channels
        block = Variable(weights + first * tap_row_size)
        for channel in covering(channels, lanes):
            if bias.stop is None:
                initial = (bias.first + channel).load(lanes)
            else:
                initial = (bias.first + first * channels + channel).load(lanes)
                initial += (bias.stop + stop * channels + channel).load(lanes)
            sums = [Variable(initial) for _ in range(tile.pixels)]
            for tap_row in loop(stop - first):
                taps = block.value + tap_row * tap_row_size
                inputs = corner + channel + tap_row * (down.dilation * row_length)
                _add_tap_row(tile, sums, inputs, channels, inside, padding, taps)
            block.value += down.taps * tap_row_size
            if tile is strip:
                store_tile(epilogue, [[total.value] for total in sums], output, channels, channel)
                continue
            for pixel, total in enumerate(sums):
                with when(x + pixel < output_width):
                    store_tile(epilogue, [[total.value]], output + pixel * channels, 0, channel)

    for number, image, y in bands.walk(task):
        top = down.start(y)
        first, stop = _tap_rows(down, top)
        row = source + (image * down.size + top + first * down.dilation) * row_length
        for x in loop(whole_width, step=strip.pixels, nonempty=tail is None):
            compute(strip, number, at_most(x, whole_width - strip.pixels))
        if tail:
            for x in loop(output_width, start=whole_width, step=tail.pixels):
                compute(tail, number, x)


def _tap_rows(down: Slide, top: Value) -> tuple[Value, Value]:
    """The range of the tap rows that lie in the input. Only rows at an edge pay for dividing."""
    first, stop = Variable(constant(0)), Variable(down.taps)
    with when((top < 0) | (top + (down.taps - 1) * down.dilation >= down.size)):
        first.value = clamp((down.dilation - 1 - top) // down.dilation, 0, down.taps)
        end = (down.size + down.dilation - 1 - top) // down.dilation
        stop.value = clamp(end, first.value, down.taps)
    return first.value, stop.value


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
