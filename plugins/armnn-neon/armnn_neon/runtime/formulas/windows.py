"""The windows of convolutions, pooling and resizing."""

from typing import Any, NamedTuple, Self

import numpy as np

from armnn_core.backend import Array, sizes
from armnn_neon.runtime.records import BLEND, WINDOW

_PIECE_BYTES = 14 * 1024


class Axis(NamedTuple):
    """One spatial axis."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    may_overhang: bool = True
    """False if no window passes the input's end, which open sizes alone may not show."""

    def span(self, outputs: int) -> int:
        """The padded inputs from the first that so many neighbouring outputs read to the last."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """The padding after the input that some window reaches."""
        reach = self.span(self.outputs) - self.before - self.size
        return sizes.maximum(0, reach) if self.may_overhang else 0

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def is_padded(self) -> bool:
        """Whether some window may reach into padding."""
        return self.before != 0 or self.after != 0

    @property
    def typical(self) -> Self:
        """With plain sizes, for decisions about speed."""
        size, outputs, before = map(sizes.typical, (self.size, self.outputs, self.before))
        return self._replace(size=size, outputs=outputs, before=before)

    @property
    def is_pointwise(self) -> bool:
        """Whether each output always reads just the input at its own position."""
        return (self.outputs, self.taps, self.stride, self.before) == (self.size, 1, 1, 0)


def most_tiles(tile: int, column_bytes: int, stride: int) -> int:
    return -(-_PIECE_BYTES // (column_bytes * stride * tile))


def row_piece_width(tile: int, column_bytes: int, least_run: int, *fields: Any) -> int:
    """The pixels of a piece of a row, in whole tiles; 0 if some piece would read too few inputs."""
    axis = Axis(*fields)
    if axis.outputs < tile:
        return 0
    tiles, most = -(-axis.outputs // tile), most_tiles(tile, column_bytes, axis.stride)
    width = tile * -(-tiles // -(-tiles // most))

    def run(first: int, end: int) -> int:
        start = first * axis.stride - axis.before
        return min(start + axis.span(end - first), axis.size) - max(start, 0)

    last = min((axis.outputs - 1) // width * width, axis.outputs - tile)
    shortest = min(run(0, min(width, axis.outputs)), run(last, axis.outputs))
    return width if shortest >= least_run else 0


def taps_inside(axis: Axis) -> tuple[Array, Array]:
    """For each window, the first input that it has, and how many."""
    starts = np.arange(axis.outputs) * axis.stride - axis.before
    edges = -((starts - np.array([[0], [axis.size]])) // axis.dilation)
    first, stop = np.minimum(np.maximum(edges, 0), axis.taps)
    return starts + first * axis.dilation, stop - first


def window_table(pitch: int, *axis: Any) -> Array:
    first, cells = taps_inside(Axis(*axis))
    table = np.empty(len(first), WINDOW)
    table["first"], table["cells"] = first * pitch, cells
    return table


def factor_table(dtype: np.dtype[Any], scale: float | None, *axes: Any) -> Array:
    """The divisor of each window of two axes, or `scale` over it, as `sum_scales` rounds that."""
    down, across = Axis(*axes[: len(axes) // 2]), Axis(*axes[len(axes) // 2 :])
    counts = np.maximum(taps_inside(down)[1][:, None] * taps_inside(across)[1], 1).astype(dtype)
    return counts if scale is None else np.float32(scale) / counts


def blend_table(
    align_corners: bool, half_pixel_centers: bool, source: int, target: int, pitch: int
) -> Array:
    """A `BLEND` for each output along an axis, computed in float32 as `ResizeBilinear` defines."""
    source, target = max(source, 1), max(target, 1)
    trim = int(align_corners and target > 1)
    step = np.float32(source - trim) / np.float32(target - trim)
    half = np.float32(0.5 if half_pixel_centers else 0)
    centres = np.clip((np.arange(target, dtype=np.float32) + half) * step - half, 0, source - 1)
    table = np.empty(target, BLEND)
    table["low"] = np.minimum(centres.astype(np.int32), source - 1)
    table["high"], table["weight"] = (
        np.minimum(table["low"] + 1, source - 1),
        centres - table["low"],
    )
    table["low"] *= pitch
    table["high"] *= pitch
    return table
