"""8-bit depthwise convolution for processors that have a dot product of four bytes.

Up to four input rows are first stacked, so that each 32-bit lane holds one channel of one column
of the window; one instruction then does a whole column of taps. A row is stacked in pieces that
fit the first-level cache, as [stack][column][channel].

Weights are [block of channels][stack][part][tap column][lane][row of the stack]. Those that need
nine bits are the sum of two parts.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.bands import Bands, Slide
from armnn_neon.kernels.epilogue import Epilogue, store_tile
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Product,
    Value,
    Variable,
    at_least,
    at_most,
    covering,
    in_order,
    instruction_set,
    loop,
    opaque,
    select_pointer,
    stack_bytes,
)


@dataclass(frozen=True)
class Window:
    """The taps, and a tile of `pixels` vectors of `lanes` channels."""

    product: Product
    height: int
    width: int
    parts: int
    pixels: int
    lanes: int

    @property
    def stacks(self) -> int:
        return -(-self.height // 4)


class Strides(NamedTuple):
    """Distances in elements. A vector may span `fold` neighbouring pixels of few channels."""

    tap_column: Any
    pixel: Any
    stack: Any
    fold: Any


class _Piece(NamedTuple):
    """What some output pixels read, in elements: padding, a run of an input row, and padding."""

    left: Value
    run: Value
    right: Value


@exact_kernel
def depthwise_dot(
    task: Value,
    bands: Bands,
    down: Slide,
    across: Slide,
    piece_width: Value,
    source: Pointer,
    padding: Pointer,
    stacked: Pointer,
    strides: Strides,
    weights: Pointer,
    bias: Pointer,
    output_width: Value,
    channels: Value,
    epilogue: Epilogue,
    *,
    window: Window,
) -> None:
    """Compute a task's output rows, in pieces of `piece_width` pixels, which are whole tiles.

    A piece's run fills at least four registers. `padding` is the longest run of the zero point.
    """
    vector_span, tile = channels * strides.fold, strides.fold * window.pixels
    row_length = across.size * channels
    for number, image, y in bands.walk(task):
        for start in loop(output_width, step=piece_width, nonempty=True):
            first, end = at_most(start, output_width - tile), start + piece_width
            pixels, left = at_most(end, output_width) - first, across.start(first)
            right = across.start(first + pixels - 1) + (window.width - 1) * across.dilation + 1
            low, high = at_least(left, 0), at_most(right, across.size)
            piece = _Piece(*(count * channels for count in (low - left, high - low, right - high)))
            corner = source + image * down.size * row_length + low * channels
            inputs = [
                select_pointer((row >= 0) & (row < down.size), corner + row * row_length, padding)
                for row in (down.start(y) + tap * down.dilation for tap in range(window.height))
            ]
            for stack in range(window.stacks):
                target = stacked + stack * strides.stack
                _stack(inputs[4 * stack : 4 * stack + 4], piece, padding, target, window.product)
            for x in covering(pixels, tile):
                output = (number * output_width + first + x) * channels
                block = Variable(weights)
                for channel in covering(vector_span, window.lanes):
                    corner = stacked + x * strides.pixel + channel
                    sums = _sums(
                        window, corner, strides, block, (bias + channel).load(window.lanes)
                    )
                    store_tile(epilogue, [[total] for total in sums], output, vector_span, channel)


def _stack(
    inputs: list[Pointer],
    piece: _Piece,
    padding: Pointer,
    target: Pointer,
    product: Product,
) -> None:
    lanes = instruction_set().lanes

    def operand(stored: Value) -> Value:
        return stored if stored.dtype == product.input else (stored ^ 0x80).view(product.input)

    def pad(start: Value | int, count: Value) -> None:
        for index in loop(count, step=lanes):
            (target + start + index).store(operand(padding.load().splat(4 * lanes)).view(np.int32))

    pad(0, piece.left)
    for index in covering(piece.run, 4 * lanes):
        values = [operand((row + index).load(4 * lanes)) for row in inputs]
        for quarter, value in enumerate(stack_bytes(values)):
            (target + piece.left + index + quarter * lanes).store(value)
    pad(piece.left + piece.run, piece.right)


def _sums(
    window: Window, corner: Pointer, strides: Strides, block: Variable[Pointer], bias: Value
) -> list[Value]:
    """The sums of a tile. `block` moves on to the weights of the next."""
    product, size = window.product, 4 * window.lanes
    sums = [bias] * window.pixels
    for stack, _ in np.ndindex(window.stacks, window.parts):
        taps = [(block.value + tap * size).load(size) for tap in range(window.width)]
        block.value += window.width * size
        inputs = corner + stack * strides.stack
        for pixel in range(window.pixels):
            for tap, weights in enumerate(taps):
                column = (inputs + tap * strides.tap_column).load(window.lanes).view(product.input)
                sums[pixel] = in_order(product.accumulate(sums[pixel], column, weights))
            inputs = opaque(inputs + strides.fold * strides.pixel)
    return sums
