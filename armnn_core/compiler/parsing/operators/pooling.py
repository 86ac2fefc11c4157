"""Pooling over any number of axes, and tables of the cells that each window covers."""

import math
from collections.abc import Callable

import numpy as np

from .... import layers
from ....graph.tensor import Array, Shape
from ....graph.values import Value
from .site import Site
from .windows import Window


def pool(x: Value, function: str, window: Window, counted: Window) -> Value:
    """`counted` has the part of the padding that an average divides by."""

    def over(image: Value, *axes: int | None) -> Value:
        part = window.of_axes(*axes)
        descriptor = layers.Pooling2d(
            function,
            part.kernel,
            strides=part.strides,
            dilations=part.dilations,
            padding=part.padding,
            counted_padding=counted.of_axes(*axes).padding,
        )
        return image.apply(descriptor)

    y, count = x.move_axis(1, -1), x.rank - 2
    # The last two axes at once, then each earlier one as the height of an image.
    if count >= 2:
        pooled = over(y.flatten(0, count - 1), count - 2, count - 1)
        y = pooled.reshape(*y.shape[: count - 1], *pooled.shape[1:])
    for axis in range(1, count - 1):
        before, after = y.shape[:axis], y.shape[axis + 1 :]
        image = y.reshape(math.prod(before), y.shape[axis], math.prod(after[:-1]), after[-1])
        pooled = over(image, axis - 1, None)
        y = pooled.reshape(*before, pooled.shape[1], *after)
    if count == 1:
        y = over(y.unsqueeze(1), None, 0).squeeze(1)
    return y.move_axis(-1, 1)


def _cell_table(
    site: Site, function: Callable[[Shape, Window], Array], image: Shape, window: Window
) -> Value:
    """[positions, taps], made by `function`."""
    shape = math.prod(window.positions(image)), math.prod(window.kernel)
    numbers = (*image, *window.kernel, *window.strides, *window.dilations, *sum(window.padding, ()))
    return site.table(_from_numbers, function, *numbers, shape=shape)


def _from_numbers(function: Callable[[Shape, Window], Array], *numbers: int) -> Array:
    image, kernel, strides, dilations, *pads = map(tuple, np.reshape(numbers, (6, -1)).tolist())
    flat = pads[0] + pads[1]
    return function(image, Window(kernel, strides, dilations, tuple(zip(flat[::2], flat[1::2]))))


def _flat_cells(image: Shape, window: Window) -> Array:
    """Where each cell lies in the flattened image, or -1 in the padding."""
    cells = np.broadcast_arrays(*window.cells(image))
    inside = np.all([(cell >= 0) & (cell < size) for cell, size in zip(cells, image)], axis=0)
    flat = sum(cell * math.prod(image[axis + 1 :]) for axis, cell in enumerate(cells))
    return np.where(inside, flat, -1).reshape(-1, math.prod(window.kernel))


def _real_cells(image: Shape, window: Window) -> Array:
    """A cell in the padding repeats the window's first real one, so it cannot change a winner."""
    cells = _flat_cells(image, window)
    first = np.take_along_axis(cells, np.argmax(cells >= 0, axis=1)[:, None], 1)
    return np.where(cells < 0, np.maximum(first, 0), cells)


def _column_major_cells(image: Shape, window: Window) -> Array:
    places = np.unravel_index(_real_cells(image, window), image)
    return np.asarray(np.ravel_multi_index(places, image, order="F"))


def max_indices(site: Site, x: Value, window: Window, *, column_major: bool = False) -> Value:
    """[N, C, positions]: where in its own plane the maximum of each window is."""
    image, area = x.shape[2:], math.prod(x.shape[2:])
    site.require(area > 0, "it cannot find a maximum in an empty image")
    cells = _cell_table(site, _real_cells, image, window)
    taps = x.flatten(2).take(cells, 2).apply(layers.ArgMinMax("max"), dtype=np.int64)
    if column_major:
        cells = _cell_table(site, _column_major_cells, image, window)
    return cells.flatten().take(
        taps + site.positions(cells.shape[0]) * site.numbers(cells.shape[1]), 0
    )


def fold_columns(site: Site, x: Value, image: Shape, window: Window) -> Value:
    """x [N, C * taps, positions] gives [N, C, *image], in which overlapping windows add up."""
    cells = _cell_table(site, _flat_cells, image, window).permute(1, 0)
    channels, area = x.shape[1] // cells.shape[0], math.prod(image)
    columns = x.reshape(x.shape[0], channels, cells.size)
    indices = cells.flatten().broadcast_to(columns.shape)
    sums = site.full((x.shape[0], channels, area + 1), 0, x.dtype)  # The last takes the padding.
    sums = sums.apply(layers.ScatterElements(axis=2, reduction="sum"), indices, columns)
    return sums.window(2, 0, area).reshape(x.shape[0], channels, *image)
