"""Depthwise convolution, straight from the input.

A tile is one vector of channels at a few neighbouring pixels of a row. Weights are laid out as
[block of channels][tap row][tap column][lane]. They are float32 even for 8-bit layers, whose sums
stay below 2**24 and so are exact. Other integer layers have int32 weights. Float16 layers
have float16 weights and sums.
"""

import operator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.bands import Bands, Slide
from armnn_neon.kernels.epilogue import Ending, Epilogue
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
    instruction_set,
    integer_product,
    loop,
    multiply_add,
    opaque,
    select,
    select_pointer,
    when,
)

MOST_STRIP_PIXELS = 8  # Enough to hide the latency of two multipliers.
TAIL_PIXELS = MOST_STRIP_PIXELS // 2
_EDGE_BITS = 31  # What x86 can test with an immediate operand.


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


@dataclass(frozen=True)
class AnyStrip:
    """A tile whose window is known only at run time. It loads an input for each product."""

    pixels: int
    lanes: int


def strips_for_any_width(
    lanes: int, taps: int, stride: int, dilation: int = 1
) -> tuple[Strip, Strip]:
    """The usual tile, for at most SAME's padding, and the one that takes whatever is left."""
    strip = Strip(MOST_STRIP_PIXELS, lanes, taps, stride, dilation, 0, 0)
    same, tail = ((taps - 1) * dilation + 1) // 2, replace(strip, pixels=TAIL_PIXELS)
    return replace(strip, left=same, right=same), replace(tail, left=tail.span, right=tail.span)


def general_windows(dtype: np.dtype[Any]) -> list[tuple[int, int, int]]:
    """The lanes, taps and stride of the common windows, which have general kernels of their own."""
    lanes = instruction_set().lanes
    has_dot_product = integer_product(bytes_suffice=True).group == 4
    if dtype == np.float16:
        lanes *= 2
    elif dtype != np.float32 and (dtype.itemsize > 1 or has_dot_product):
        return []
    narrow = [(lanes // 2, 3, 1)] if lanes > 8 else []
    return [(lanes, taps, stride) for taps in (3, 5) for stride in (1, 2)] + narrow


@exact_kernel
def depthwise(
    task: Value,
    bands: Bands,
    down: Slide,
    source: Pointer,
    padding: Pointer,
    weights: Pointer,
    bias: Bias,
    across: Slide,
    output_width: Value,
    whole_width: Value,
    channels: Value,
    epilogue: Ending,
    *,
    strip: Strip | None,
    tail: Strip | AnyStrip | None,
) -> None:
    """Compute a task's output rows. `padding` is one vector of the input's zero.

    `strip` covers the first `whole_width` pixels, which are none or at least one tile. `tail`
    covers the rest, and may overhang the row.
    """
    some = strip or tail
    assert some is not None
    lanes, row_length = some.lanes, across.size * channels
    tap_row_size = (some.taps if isinstance(some, Strip) else across.taps) * lanes

    def compute(tile: Strip | AnyStrip, number: Value, x: Value) -> None:
        if isinstance(tile, Strip):
            left = x * tile.stride - across.before
            add_tap_row = partial(_add_tap_row, tile, _edges(tile, left, across))
        else:
            left = across.start(x)
            add_tap_row = partial(_add_any_tap_row, across, left)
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
                add_tap_row(sums, inputs, channels, padding, taps)
            block.value += down.taps * tap_row_size
            if tile is strip or not isinstance(epilogue, Epilogue):
                last = None if tile is strip else ((number + 1) * output_width - 1) * channels
                epilogue.store([[total.value] for total in sums], output, channels, channel, last)
                continue
            for pixel, total in enumerate(sums):
                with when(x + pixel < output_width):
                    epilogue.store([[total.value]], output + pixel * channels, 0, channel)

    for number, image, y in bands.walk(task):
        top = down.start(y)
        first, stop = _tap_rows(down, top)
        row = source + (image * down.size + top + first * down.dilation) * row_length
        if strip:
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


def _edges(strip: Strip, left: Value, across: Slide) -> dict[int, tuple[Value, int]]:
    """For each column that may be padding, a word and its bit that is set if it is the input's.

    A register for each column would leave too few for the loop.
    """
    columns = [x for x in strip.uses() if not strip.left <= x < strip.span - strip.right]
    edges: dict[int, tuple[Value, int]] = {}
    for start in range(0, len(columns), _EDGE_BITS):
        bits = {x: 1 << i for i, x in enumerate(columns[start : start + _EDGE_BITS])}
        flags = (select(_is_inside(left + x, across), bit, 0) for x, bit in bits.items())
        word = opaque(reduce(operator.or_, flags))
        edges |= {x: (word, bit) for x, bit in bits.items()}
    return edges


def _add_tap_row(
    strip: Strip,
    edges: dict[int, tuple[Value, int]],
    sums: list[Variable[Value]],
    inputs: Pointer,
    channels: Value,
    padding: Pointer,
    taps: Pointer,
) -> None:
    weight = cache(lambda tap: (taps + tap * strip.lanes).load(strip.lanes))
    previous = 0
    for column, uses in strip.uses().items():
        inputs, previous = opaque(inputs + (column - previous) * channels), column
        address = inputs
        if column in edges:
            word, bit = edges[column]
            address = select_pointer((word & bit).equals(0), padding, inputs)
        value = _as_summed(address.load(strip.lanes), taps.dtype)
        for pixel, tap in uses:
            sums[pixel].value = in_order(multiply_add(value, weight(tap), sums[pixel].value))


def _add_any_tap_row(
    across: Slide,
    left: Value,
    sums: list[Variable[Value]],
    inputs: Pointer,
    channels: Value,
    padding: Pointer,
    taps: Pointer,
) -> None:
    lanes = sums[0].value.lanes
    for tap in loop(across.taps, nonempty=True):
        weight = (taps + tap * lanes).load(lanes)
        for pixel, total in enumerate(sums):
            column = tap * across.dilation + pixel * across.stride
            address = select_pointer(
                _is_inside(left + column, across), inputs + column * channels, padding
            )
            total.value = multiply_add(
                _as_summed(address.load(lanes), taps.dtype), weight, total.value
            )


def _is_inside(column: Value, across: Slide) -> Value:
    return column.view(np.uint64) < across.size.view(np.uint64)


def _as_summed(value: Value, dtype: np.dtype[Any]) -> Value:
    return value if value.dtype == dtype else value.to(np.int32).to(dtype)
