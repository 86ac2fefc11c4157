"""Pooling over any number of axes, and its inverses."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Array, Shape, Value

from ..call import Call, Rule
from .widening import in_float32
from .windows import Window, auto_pad


def _window(call: Call, x: Value) -> Window:
    call.require_rank(x, 3)
    return Window.over(call, x.shape[2:], call.items("kernel_shape", int))


def _extended(call: Call, x: Value, window: Window) -> Window:
    """With the padding that `ceil_mode` needs for a last window that starts before the end."""
    if not call.flag("ceil_mode") or auto_pad(call) != "NOTSET":
        return window
    padding = []
    for size, stride, span, (before, after) in zip(
        x.shape[2:], window.strides, window.spans, window.padding
    ):
        last = -((span - size - before - after) // stride) * stride
        last -= sizes.select(last >= size + before, stride, 0)
        padding.append((before, sizes.maximum(last + span - size - before, after)))
    return replace(window, padding=tuple(padding))


def _pool(x: Value, function: str, window: Window, counted: Window) -> Value:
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


def average_pool(call: Call, x: Value) -> Value:
    window = _window(call, x)
    counted = window if call.flag("count_include_pad") else window.unpadded()
    extended = _extended(call, x, window)
    if call.flag("count_include_pad") and max(window.dilations) > 1:
        call.require_shape(
            sum(extended.padding, ()),
            sum(window.padding, ()),
            "dilations with ceil_mode and count_include_pad are not supported: "
            "ONNX's own tests and ONNX Runtime disagree on the last window's divisor",
        )
    wide = x.widened() if x.rank > 4 else x  # More than two axes take several layers.
    return _pool(wide, "average", extended, counted).cast(x.dtype)


def _order(call: Call) -> int:
    order = call.integer("p", 2)
    call.require(order > 0, f"p must be positive, not {order}")
    return order


def lp_pool(call: Call, x: Value) -> Value:
    window, order = _extended(call, x, _window(call, x)), _order(call)
    means = _pool(abs(x.widened()) ** order, "average", window, window)
    return ((means * float(math.prod(window.kernel))) ** (1 / order)).cast(x.dtype)


def max_pool(call: Call, x: Value) -> list[Value]:
    window = _extended(call, x, _window(call, x))
    y = _pool(x, "max", window, window.unpadded())
    return [y, _max_indices(call, x, window).reshape(*y.shape)] if call.wants(1) else [y]


def _cell_table(
    call: Call, function: Callable[[Shape, Window], Array], image: Shape, window: Window
) -> Value:
    """[positions, taps], made by `function`."""
    shape = math.prod(window.positions(image)), math.prod(window.kernel)
    numbers = (*image, *window.kernel, *window.strides, *window.dilations, *sum(window.padding, ()))
    return call.table(_from_numbers, function, *numbers, shape=shape)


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


def _max_indices(call: Call, x: Value, window: Window) -> Value:
    image, area = x.shape[2:], math.prod(x.shape[2:])
    call.require(area > 0, "it cannot find a maximum in an empty image")
    cells = _cell_table(call, _real_cells, image, window)
    taps = x.flatten(2).take(cells, 2).apply(layers.ArgMinMax("max"), dtype=np.int64)
    if call.flag("storage_order"):
        cells = _cell_table(call, _column_major_cells, image, window)
    winners = cells.flatten().take(
        taps + call.positions(cells.shape[0]) * call.numbers(cells.shape[1]), 0
    )
    planes = call.positions(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], 1)
    return winners + planes * call.numbers(area)


def global_pool(call: Call, x: Value, *, function: str) -> Value:
    call.require_rank(x, 2)
    return x.move_axis(1, -1).reduce(function, range(1, x.rank - 1)).move_axis(-1, 1)


def global_lp_pool(call: Call, x: Value) -> Value:
    order = _order(call)
    sums = global_pool(call, abs(x.widened()) ** order, function="sum")
    return (sums ** (1 / order)).cast(x.dtype)


def max_unpool(call: Call, x: Value, indices: Value, shape: Value | None = None) -> Value:
    window = _window(call, x)
    axes = zip(x.shape[2:], window.strides, window.kernel, window.padding)
    whole = (*x.shape[:2], *((n - 1) * stride + taps - sum(pair) for n, stride, taps, pair in axes))
    whole = call.sizes_in("output shape", shape) if shape else whole
    call.require_size(whole, x.dtype)
    zeros = call.full([math.prod(whole)], 0, x.dtype)
    return zeros.apply(layers.ScatterElements(), indices.flatten(), x.flatten()).reshape(*whole)


@in_float32
def col2im(call: Call, x: Value, image_shape: Value, block_shape: Value) -> Value:
    call.require_rank(x, 3, 3)
    image, kernel = call.sizes_in("image shape", image_shape), call.integers("block", block_shape)
    call.require(image, "the image shape is empty")
    call.require_size(image)
    cells = _cell_table(call, _flat_cells, image, Window.over(call, image, kernel)).permute(1, 0)
    channels, area = x.shape[1] // cells.shape[0], math.prod(image)
    columns = x.reshape(x.shape[0], channels, cells.size)
    indices = cells.flatten().broadcast_to(columns.shape)
    sums = call.full((x.shape[0], channels, area + 1), 0, x.dtype)  # The last takes the padding.
    sums = sums.apply(layers.ScatterElements(axis=2, reduction="sum"), indices, columns)
    return sums.window(2, 0, area).reshape(x.shape[0], channels, *image)


RULES: dict[str, Rule] = {
    "AveragePool": average_pool,
    "Col2Im": col2im,
    "GlobalAveragePool": partial(global_pool, function="mean"),
    "GlobalLpPool": global_lp_pool,
    "GlobalMaxPool": partial(global_pool, function="max"),
    "LpPool": lp_pool,
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
}
