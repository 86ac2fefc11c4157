"""Pooling and resizing."""

import numpy as np

from armnn_core.backend import Array, Layer, sum_scales

from .real import centred, requantize, to_real
from .reduction import extremes


def _reduce_windows(layer: Layer, x: Array, function: np.ufunc, initial: float) -> Array:
    """Reduce the cells of each window that lie in the image: first rows, then columns."""
    pool = layer.descriptor
    for axis, size, stride, gap, (before, _) in zip(
        (1, 2), pool.size, pool.strides, pool.dilations, pool.padding
    ):
        lines, count = np.moveaxis(x, axis, 0), layer.output.shape[axis]
        reduced = np.full((count, *lines.shape[1:]), initial, x.dtype)
        for index, line in enumerate(lines, before):  # Each line joins the windows that hold it.
            first = max(-(((size - 1) * gap - index) // stride), 0)
            near = np.arange(first, min(index // stride + 1, count))
            windows = near[(index - near * stride) % gap == 0]
            reduced[windows] = function(reduced[windows], line)
        x = np.moveaxis(reduced, 0, axis)
    return x


def pooling(layer: Layer, x: Array) -> Array:
    source, output, pool = layer.inputs[0], layer.output, layer.descriptor
    if pool.function == "max":
        return _reduce_windows(layer, x, np.maximum, extremes(x.dtype)[0])
    divisors = pool.divisors(source.info)[..., None].astype(np.float32)
    if pool.function == "l2":
        squares = _reduce_windows(layer, np.square(to_real(source, x)), np.add, 0)
        return output.info.quantize(np.sqrt(squares / divisors))
    sums = _reduce_windows(layer, centred(source, x), np.add, 0)
    if output.quantization:
        return requantize(output, sums, sum_scales(layer)[..., None])
    return output.info.quantize(sums / divisors)


def resize_bilinear(layer: Layer, x: Array) -> Array:
    source = layer.inputs[0]
    x = to_real(source, x)
    for axis in 2, 1:
        low, high, fraction = layer.descriptor.taps(source.info, axis)
        first, second = x.take(low, axis), x.take(high, axis)
        x = first + (second - first) * fraction.reshape(-1, *[1] * (3 - axis))
    return layer.output.info.quantize(x)


FUNCTIONS = {"Pooling2d": pooling, "ResizeBilinear": resize_bilinear}
