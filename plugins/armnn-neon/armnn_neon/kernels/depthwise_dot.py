"""8-bit depthwise convolution for processors that have a dot product of four bytes.

Up to four input rows are first stacked, so that each 32-bit lane holds one channel of one column
of the window; one instruction then does a whole column of taps. A row is stacked in pieces that
fit the first-level cache, as [stack][column][channel].

Weights are [block of channels][stack][part][tap column][lane][row of the stack]. Those that need
nine bits are the sum of two parts.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.epilogue import Epilogue, store_tile
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Product,
    Value,
    Variable,
    at_most,
    covering,
    in_order,
    instruction_set,
    loop,
    opaque,
    select_pointer,
    stack_bytes,
)

ROW = np.dtype([("source", np.int64), ("top", np.int64)])
PIECE = np.dtype([(name, np.int64) for name in ("x", "pixels", "left", "source", "run", "right")])
"""Output pixels, and what they read in elements: padding, a run of an input row, and padding."""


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

    tap_row: Any
    tap_column: Any
    pixel: Any
    stack: Any
    fold: Any


@exact_kernel
def depthwise_dot(
    task: Value,
    rows: Pointer,
    row_count: Value,
    rows_per_task: Value,
    pieces: Pointer,
    piece_count: Value,
    source: Pointer,
    image_size: Value,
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
    """Compute a task's output rows. `padding` is a whole input row of the zero point."""
    first_row, vector_span = task * rows_per_task, channels * strides.fold
    for number in loop(at_most(first_row + rows_per_task, row_count), start=first_row):
        row = (rows + number).record()
        offsets = [row.top + tap * strides.tap_row for tap in range(window.height)]
        inputs = [
            select_pointer((at >= 0) & (at < image_size), source + row.source + at, padding)
            for at in offsets
        ]
        for index in loop(piece_count, nonempty=True):
            piece = (pieces + index).record()
            for stack in range(window.stacks):
                target = stacked + stack * strides.stack
                _stack(inputs[4 * stack : 4 * stack + 4], piece, padding, target, window.product)
            for x in covering(piece.pixels, strides.fold * window.pixels):
                first = (number * output_width + piece.x + x) * channels
                block = Variable(weights)
                for channel in covering(vector_span, window.lanes):
                    corner = stacked + x * strides.pixel + channel
                    sums = _sums(
                        window, corner, strides, block, (bias + channel).load(window.lanes)
                    )
                    store_tile(epilogue, [[total] for total in sums], first, vector_span, channel)


def _stack(
    inputs: list[Pointer],
    piece: SimpleNamespace,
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
        values = [operand((row + piece.source + index).load(4 * lanes)) for row in inputs]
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
