"""The geometry that convolutions and pooling share."""

from collections.abc import Sequence
from typing import TypeAlias

from ..graph.sizes import ceil_divide, maximum
from ..graph.tensor import Shape
from .descriptor import require, require_integers, require_pairs

Padding: TypeAlias = tuple[tuple[int, int], ...]
"""A (before, after) pair for each axis."""

SAME: Padding = ()
"""As `padding`: whatever gives `ceil(size / stride)` outputs, with the odd cell after."""

NO_PADDING: Padding = ((0, 0), (0, 0))


def same_padding(
    sizes: Sequence[int], kernel: Sequence[int], strides: Shape, dilations: Shape
) -> Padding:
    """The explicit form of `SAME`, for spatial `sizes`."""
    require_integers("strides", strides, len(sizes), 1)
    require_integers("dilations", dilations, len(sizes), 1)
    totals = (
        maximum(0, (ceil_divide(size, stride) - 1) * stride + (taps - 1) * dilation + 1 - size)
        for size, taps, stride, dilation in zip(sizes, kernel, strides, dilations)
    )
    return tuple((total // 2, total - total // 2) for total in totals)


def window_positions(
    sizes: Shape, kernel: Shape, strides: Shape, dilations: Shape, padding: Padding
) -> Shape:
    """How many windows fit along each spatial axis."""
    for field, values in ("the window", kernel), ("strides", strides), ("dilations", dilations):
        require_integers(field, values, len(sizes), 1)
    require_pairs("padding", padding, len(sizes))
    positions = []
    for size, taps, stride, dilation, pair in zip(sizes, kernel, strides, dilations, padding):
        padded, span = size + sum(pair), (taps - 1) * dilation + 1
        require(span <= padded, f"a window of {span} does not fit a padded input of {padded}")
        positions.append((padded - span) // stride + 1)
    return tuple(positions)
