"""8-bit depthwise convolution for processors that have a dot product of four bytes.

Up to four input rows are first stacked, so that each 32-bit lane holds one channel of one column
of the window; one instruction then does a whole column of taps. A row is stacked in pieces that
fit the first-level cache, as [stack][column][channel].

Weights are [block of channels][stack][part][tap column][lane][row of the stack]. Those that need
nine bits are the sum of two parts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from armnn_neon.kernels.bands import Bands, Slide
from armnn_neon.kernels.epilogue import Ending
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.small_sums import SmallSums
from armnn_neon.simd import (
    Operand,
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
    """The taps, and a tile of `pixels` times `vectors` vectors of `lanes` channels."""

    product: Product
    height: int
    width: int
    parts: int
    pixels: int
    lanes: int
    vectors: int = 1
    step: int | None = None
    """The tap columns from one pixel to the next, if the pixels are to share their loads."""

    @property
    def stacks(self) -> int:
        return -(-self.height // 4)


@dataclass(frozen=True)
class AnyWindow:
    """The general kernel's tile. It learns the window as it runs, unless it has a `width`."""

    product: Product
    width: int | None
    pixels: int
    lanes: int
    vectors: ClassVar[int] = 1
    step: ClassVar[None] = None


GENERAL_PIXELS = (8, 4, 1)
_Sums = list[Variable[Value]]
"""One vector of channels at each pixel of a tile."""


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
    shortest: Value,
    parts: Value,
    flip: Value,
    source: Pointer,
    padding: Pointer,
    stacked: Pointer,
    strides: Strides,
    weights: Pointer,
    bias: Pointer,
    output_width: Value,
    channels: Value,
    epilogue: Ending | SmallSums,
    *,
    window: Window | AnyWindow,
) -> None:
    """Compute a task's output rows, in pieces of `piece_width` pixels, or at least `shortest`.

    A piece's run fills at least four registers. `padding` is the longest run of the zero point.
    Stored bytes become the product's inputs by a `flip` of their highest bit, or of none.
    """
    vector_span, tile = channels * strides.fold, strides.fold * window.pixels
    row_length = across.size * channels
    for number, image, y in bands.walk(task):
        for start in loop(output_width, step=piece_width, nonempty=True):
            first, end = at_most(start, output_width - shortest), start + piece_width
            pixels, left = at_most(end, output_width) - first, across.start(first)
            right = across.start(first + pixels - 1) + (across.taps - 1) * across.dilation + 1
            low, high = at_least(left, 0), at_most(right, across.size)
            piece = _Piece(*(count * channels for count in (low - left, high - low, right - high)))
            corner = source + image * down.size * row_length + low * channels
            for stack, taps in _stacks(window, down):
                inputs = []
                for tap in taps:
                    row = down.start(y) + tap * down.dilation
                    exists = (row >= 0) & (row < down.size) & (down.taps > tap)
                    inputs.append(select_pointer(exists, corner + row * row_length, padding))
                _stack(inputs, piece, padding, stacked + stack * strides.stack, flip)
            for x in covering(pixels, tile):
                output = (number * output_width + first + x) * channels
                block = Variable(weights)
                for channel in covering(vector_span, window.vectors * window.lanes):
                    corner = stacked + x * strides.pixel + channel
                    vectors = []
                    for lane in range(0, window.vectors * window.lanes, window.lanes):
                        vectors.append(sums := _initial(window, bias + channel + lane))
                        for stack in _parts(window, down, parts):
                            columns = corner + stack * strides.stack + lane
                            _add_stack(window, sums, columns, strides, across, block)
                    by_pixel = [[total.value for total in pixel] for pixel in zip(*vectors)]
                    epilogue.store(by_pixel, output, vector_span, channel)


def _initial(window: Window | AnyWindow, bias: Pointer) -> _Sums:
    """Pixels that share their inputs have loads to spare, and a copy takes a multiplier's place."""
    if window.step:
        return [Variable(in_order(bias.load(window.lanes))) for _ in range(window.pixels)]
    return list(map(Variable, [bias.load(window.lanes)] * window.pixels))


def _parts(window: Window | AnyWindow, down: Slide, parts: Value) -> Iterator[Operand]:
    """Loop over the parts of each stack, with the stack's number."""
    for stack, _ in _stacks(window, down):
        for _ in range(window.parts) if isinstance(window, Window) else loop(parts, nonempty=True):
            yield stack


def _stacks(window: Window | AnyWindow, down: Slide) -> Iterator[tuple[Operand, Sequence[Operand]]]:
    """Loop over the stacks, each with its tap rows."""
    if isinstance(window, Window):
        for stack in range(window.stacks):
            yield stack, range(4 * stack, min(4 * stack + 4, window.height))
    else:
        for number in loop((down.taps + 3) >> 2, nonempty=True):
            yield number, [4 * number + tap for tap in range(4)]


def _stack(
    inputs: list[Pointer], piece: _Piece, padding: Pointer, target: Pointer, flip: Value
) -> None:
    lanes = instruction_set().lanes

    def operand(stored: Value) -> Value:
        return stored ^ flip

    def pad(start: Value | int, count: Value) -> None:
        for index in loop(count, step=lanes):
            (target + start + index).store(operand(padding.load().splat(4 * lanes)).view(np.int32))

    pad(0, piece.left)
    for index in covering(piece.run, 4 * lanes):
        values = [operand((row + index).load(4 * lanes)) for row in inputs]
        for quarter, value in enumerate(stack_bytes(values)):
            (target + piece.left + index + quarter * lanes).store(value)
    pad(piece.left + piece.run, piece.right)


def _add_stack(
    window: Window | AnyWindow,
    sums: _Sums,
    corner: Pointer,
    strides: Strides,
    across: Slide,
    block: Variable[Pointer],
) -> None:
    """Add one part of one stack's products to a tile. `block` moves on to the next weights."""
    if window.step:
        _add_shared_stack(window, sums, corner, strides.tap_column, block)
        return
    product, size, width = window.product, 4 * window.lanes, window.width or 1
    for first in [0] if window.width else loop(across.taps, nonempty=True):
        taps = [(block.value + tap * size).load(size) for tap in range(width)]
        block.value += width * size
        inputs = corner + strides.tap_column * first if window.width is None else corner
        for total in sums:
            for tap, weights in enumerate(taps):
                column = (inputs + tap * strides.tap_column).load(window.lanes).view(product.input)
                total.value = in_order(product.accumulate(total.value, column, weights))
            inputs = opaque(inputs + strides.fold * strides.pixel)


def _add_shared_stack(
    window: Window | AnyWindow, sums: _Sums, corner: Pointer, pitch: Value, block: Variable[Pointer]
) -> None:
    """The same, with one load for each column of inputs. Columns are `pitch` apart."""
    product, size, width, step = window.product, 4 * window.lanes, window.width, window.step
    assert width and step
    column = cache(lambda number: (corner + number * pitch).load(window.lanes).view(product.input))

    def operands(tap: int) -> tuple[list[Value], Value]:
        columns = [column(tap + pixel * step) for pixel in range(window.pixels)]
        return columns, (block.value + tap * size).load(size)

    following = operands(0)  # One tap ahead, for cores that run in order.
    for tap in range(width):
        (columns, weights), following = following, operands(min(tap + 1, width - 1))
        for total, inputs in zip(sums, columns):
            total.value = in_order(product.accumulate(total.value, inputs, weights))
    block.value += width * size
