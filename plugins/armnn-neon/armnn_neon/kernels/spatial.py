"""Pooling and resizing of [N, H, W, C] images. A task is a band of output rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from armnn_neon.kernels.bands import Bands
from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.programs import PRIMITIVES, Stream
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    loop,
    when,
)


class Windows(NamedTuple):
    """The `length` windows along one axis of an image, whose cells lie `step` apart."""

    table: Any
    length: Any
    step: Any


def _cells(window: Any, step: Value, unrolled: int | None) -> Iterator[Value]:
    """Loop over a window's offsets. An `unrolled` one repeats its last cell, if it is short."""
    if unrolled is None:
        return (window.first + cell * step for cell in loop(window.cells, nonempty=True))
    later = (window.first + at_most(cell, window.cells - 1) * step for cell in range(1, unrolled))
    return iter([window.first, *later])


@exact_kernel
def pool(
    task: Value,
    source: Stream,
    target: Stream,
    identity: Value,
    factors: Pointer,
    down: Windows,
    across: Windows,
    bands: Bands,
    image_size: Value,
    factor_rows: Value,
    factor_pitch: Value,
    channels: Value,
    *,
    primitive: str,
    vectors: Vectors,
    unrolled: tuple[int | None, int | None],
) -> None:
    """For sums, `factors` has the target's second input for each pixel of `factor_rows`."""
    combine, last = PRIMITIVES[primitive], at_least(factor_rows * factor_pitch - 1, 0)
    for row, image, y in bands.walk(task):
        vertical, first_factor = (down.table + y).record(), row % factor_rows * factor_pitch
        inputs = source.at(image * image_size)
        for column in loop(across.length, nonempty=True):
            horizontal = (across.table + column).record()
            factor = [factors[at_most(first_factor + column, last)]] if primitive == "add" else []
            for start, lanes in vectors.blocks(channels):
                total = Variable(identity.splat(lanes))
                with when((vertical.cells > 0) & (horizontal.cells > 0)):
                    for line in _cells(vertical, down.step, unrolled[0]):
                        for cell in _cells(horizontal, across.step, unrolled[1]):
                            value = inputs.read(line + cell + start, lanes)
                            total.value = combine(total.value, value)
                pixel = row * across.length + column
                target.write(pixel * channels + start, total.value, *factor)


@exact_kernel
def resize(
    task: Value,
    source: Stream,
    target: Stream,
    down: Pointer,
    across: Pointer,
    lines: tuple[Pointer, Pointer],
    bands: Bands,
    image_size: Value,
    width: Value,
    channels: Value,
    *,
    pixel: Vectors,
    vectors: Vectors,
) -> None:
    """Stretch input rows into two `lines` of scratch, and blend those while they serve."""

    def stretch(offset: Value, line: Pointer) -> None:
        for column in loop(width, nonempty=True):
            blend = (across + column).record()
            for start, lanes in pixel.blocks(channels):
                low = source.read(offset + blend.low + start, lanes)
                high = source.read(offset + blend.high + start, lanes)
                (line + column * channels + start).store(low + (high - low) * blend.weight)

    held = [Variable(constant(-1)) for _ in lines]
    upper, lower = (Variable(line) for line in lines)
    length = width * channels
    for row, image, y in bands.walk(task):
        blend = (down + y).record()
        offsets = [image * image_size + offset for offset in (blend.low, blend.high)]
        with when(held[1].value.equals(offsets[0]) & held[0].value.differs(offsets[0])):
            upper.value, lower.value = lower.value, upper.value
            held[0].value, held[1].value = held[1].value, held[0].value
        for offset, line, content in zip(offsets, (upper, lower), held):
            with when(content.value.differs(offset)):
                stretch(offset, line.value)
                content.value = offset
        for start, lanes in vectors.blocks(length):
            low, high = ((line.value + start).load(lanes) for line in (upper, lower))
            target.write(row * length + start, low + (high - low) * blend.weight)
