"""Copies the part of an input that a task needs, with its padding, in the dtype it is used in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    clamp,
    covering,
    instruction_set,
    loop,
    select,
    when,
)
from armnn_neon.simd.bfloat16 import converted


class Staging(NamedTuple):
    """How input rows become the rows of `window`. Lengths count elements."""

    window: Any
    shift: Any
    """Added to each converted integer."""
    fill: Any
    """The value of padding."""
    left: Any
    right: Any


@exact_kernel
def stage(
    given: Value, staging: Staging, images: Pointer, height: Value, row_length: Value
) -> None:
    """A subroutine that is given an image, a top row and a count. Rows outside it are padding."""
    image, top, count = (Pointer.at(given, np.int64)[index] for index in range(3))
    source = images + (image * height + at_least(top, 0)) * row_length
    cursor: Variable[Pointer] = Variable(staging.window)

    def pad(elements: Value) -> None:
        """May write too much, which what follows overwrites."""
        width = _register_lanes(staging)
        for index in loop(elements, step=width):
            (cursor.value + index).store(staging.fill.splat(width))
        cursor.value += elements

    pitch = staging.left + row_length + staging.right
    above = clamp(-top, 0, count)
    inside = at_least(at_most(top + count, height) - at_least(top, 0), 0)
    rows_adjoin = pitch.equals(row_length)
    run = select(rows_adjoin, inside * row_length, row_length)
    pad(above * pitch)
    for index in loop(select(rows_adjoin, 1, inside)):
        pad(staging.left)
        _convert(staging, source + index * run, cursor.value, run)
        cursor.value += run
        pad(staging.right)
    pad((count - above - inside) * pitch)


def _register_lanes(staging: Staging) -> int:
    return 4 * instruction_set().lanes // int(staging.window.dtype.itemsize)


def _convert(staging: Staging, source: Pointer, target: Pointer, count: Value) -> None:
    for lanes in _widest_within(count, _register_lanes(staging)):
        for index in covering(count, lanes):
            value = converted((source + index).load(lanes), target.dtype)
            (target + index).store(value if staging.shift is None else value + staging.shift)


def _widest_within(count: Value, widest: int) -> Iterator[int]:
    """A few vector widths. The loop's body runs only for the first that `count` fills."""
    fits_none = count >= 0
    for lanes in dict.fromkeys((widest, 4, 1)):
        with when(fits_none & (count >= lanes)):
            yield lanes
        fits_none = count < lanes
