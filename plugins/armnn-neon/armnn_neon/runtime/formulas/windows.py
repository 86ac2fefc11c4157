"""The windows of convolutions, pooling and resizing."""

from typing import Any

import numpy as np

from armnn_core.backend import Array, WindowAxis
from armnn_neon.runtime.records import BLEND, WINDOW

_PIECE_BYTES = 14 * 1024


def most_tiles(tile: int, column_bytes: int, stride: int) -> int:
    return -(-_PIECE_BYTES // (column_bytes * stride * tile))


def row_piece_width(tile: int, column_bytes: int, least_run: int, *fields: Any) -> int:
    """The pixels of a piece of a row, in whole tiles; 0 if some piece would read too few inputs."""
    axis = WindowAxis(*fields)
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


def taps_inside(axis: WindowAxis) -> tuple[Array, Array]:
    """For each window, the first input that it has, and how many."""
    starts = np.arange(axis.outputs) * axis.stride - axis.before
    edges = -((starts - np.array([[0], [axis.size]])) // axis.dilation)
    first, stop = np.minimum(np.maximum(edges, 0), axis.taps)
    return starts + first * axis.dilation, stop - first


def window_table(pitch: int, *axis: Any) -> Array:
    first, cells = taps_inside(WindowAxis(*axis))
    table = np.empty(len(first), WINDOW)
    table["first"], table["cells"] = first * pitch, cells
    return table


def factor_table(dtype: np.dtype[Any], scale: float | None, *axes: Any) -> Array:
    """The divisor of each window of two axes, or `scale` over it, as `sum_scales` rounds that."""
    down, across = WindowAxis(*axes[: len(axes) // 2]), WindowAxis(*axes[len(axes) // 2 :])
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
