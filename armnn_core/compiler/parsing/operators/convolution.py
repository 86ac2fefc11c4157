"""Convolutions over one to three axes. The layers are channels-last, so each has two permutes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from .... import layers
from ....graph import sizes
from ....graph.tensor import Shape
from ....graph.values import Value, concatenate
from .windows import Window


def convolve(x: Value, weights: Value, bias: Value | None, window: Window, groups: int) -> Value:
    """x [N, C, ...] and weights [O, C / groups, ...] give [N, O, ...]."""
    pixels, filters = x.move_axis(1, -1), weights.move_axis(1, -1)
    if x.rank == 3:
        flat = window.of_axes(None, 0)
        y = _convolve_2d(pixels.unsqueeze(1), filters.unsqueeze(1), bias, flat, groups).squeeze(1)
    else:
        y = (_convolve_2d if x.rank == 4 else _convolve_3d)(pixels, filters, bias, window, groups)
    return y.move_axis(-1, 1)


def _convolve_2d(
    x: Value, filters: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    strides, dilations, padding = window.strides, window.dilations, window.padding
    if groups > 1 and filters.shape[-1] == 1 and sizes.equal(x.shape[-1], groups):
        x = x.reshape(*x.shape[:-1], groups)
        depthwise = layers.DepthwiseConvolution(
            strides=strides, dilations=dilations, padding=padding
        )
        return x.apply(depthwise, filters.squeeze(-1).move_axis(0, -1), bias)
    dense = layers.Convolution2d(
        strides=strides, dilations=dilations, padding=padding, groups=groups
    )
    return x.apply(dense, filters, bias)


def _convolve_3d(
    x: Value, filters: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    descriptor = layers.Convolution3d(
        strides=window.strides, dilations=window.dilations, padding=window.padding
    )
    if groups == 1:
        return x.apply(descriptor, filters, bias)
    if filters.shape[-1] == 1 and x.dtype in ("float32", "float64"):
        return _depthwise_3d(x, filters, bias, window, groups)
    biases: Sequence[Value | None] = bias.flatten().split(groups, 0) if bias else [None] * groups
    parts = zip(x.split(groups, -1), filters.split(groups, 0), biases)
    return concatenate([part.apply(descriptor, *operands) for part, *operands in parts], -1)


def _depthwise_3d(
    x: Value, filters: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    """The sum of a convolution for each depth tap, in which depth joins the batch."""
    depth, plane = window.positions(x.shape[1:4])[0], window.of_axes(1, 2)
    padded, shape = x.pad_axis(1, *window.padding[0]), (x.shape[0], depth, *x.shape[2:])
    terms = []
    for tap in range(filters.shape[1]):
        begin, strides = (0, tap * window.dilations[0], 0, 0, 0), (1, window.strides[0], 1, 1, 1)
        slices = padded.apply(layers.StridedSlice(begin, shape, strides)).flatten(0, 2)
        taps = filters.window(1, tap, 1).squeeze(1)
        terms.append(_convolve_2d(slices, taps, None if tap else bias, plane, groups))
    total = sum(terms[1:], terms[0])
    return total.reshape(*shape[:2], *total.shape[1:])


def convolve_transposed(
    x: Value, weights: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    """x [N, C, ...] and weights [C, O / groups, ...]. The padding is cut from the result."""
    kernel = weights.shape[2:]
    inputs, outputs = weights.shape[0] // groups, weights.shape[1]
    if groups == 1:
        weights = weights.move_axis(0, 1)
    else:
        weights = weights.reshape(groups, inputs, outputs, *kernel).move_axis(1, 2).flatten(0, 2)
    if x.rank == 5 and groups == 1 and window == _side_by_side(kernel):
        return _transposed_in_blocks(x, weights, bias)
    if x.rank == 5:
        return _transposed_as_convolution(x, weights, bias, window, groups)
    pixels, filters = x.move_axis(1, -1), weights.move_axis(1, -1)
    if x.rank == 3:
        pixels, filters, window = pixels.unsqueeze(1), filters.unsqueeze(1), window.of_axes(None, 0)
    descriptor = layers.TransposeConvolution2d(
        strides=window.strides, dilations=window.dilations, crops=window.padding, groups=groups
    )
    y = pixels.apply(descriptor, filters, bias)
    return (y.squeeze(1) if x.rank == 3 else y).move_axis(-1, 1)


def _side_by_side(kernel: Shape) -> Window:
    return Window(kernel, kernel, (1, 1, 1), ((0, 0),) * 3)


def _transposed_in_blocks(x: Value, weights: Value, bias: Value | None) -> Value:
    """Each voxel becomes a block of its own, as in a 3D U-Net. Weights are [O, C, ...]."""
    (batch, _, *image), (outputs, _, *kernel) = x.shape, weights.shape
    matrix = weights.permute(2, 3, 4, 0, 1).flatten(0, 4)
    biases = bias and concatenate([bias.flatten()] * math.prod(kernel), 0)
    y = x.move_axis(1, -1).apply(layers.FullyConnected(), matrix, biases)
    y = y.reshape(batch * image[0], *image[1:], *kernel[:2], kernel[2] * outputs)
    volume = (size * taps for size, taps in zip(image, kernel))
    return y.permute(0, 3, 1, 4, 2, 5).reshape(batch, *volume, outputs).move_axis(-1, 1)


def _transposed_as_convolution(
    x: Value, weights: Value, bias: Value | None, window: Window, groups: int
) -> Value:
    """Zeros between the pixels and a mirrored kernel make it a plain convolution."""
    for axis, stride, span, crops in zip(
        range(2, x.rank), window.strides, window.spans, window.padding
    ):
        size = x.shape[axis]
        step = 1 if size == 1 else stride
        x = x.unsqueeze(axis + 1).pad_axis(axis + 1, 0, step - 1)
        x = x.flatten(axis, axis + 2)
        before, after = span - 1 - crops[0], span - step - crops[1]
        x = x.pad_axis(axis, sizes.maximum(before, 0), sizes.maximum(after, 0))
        x = x.window(axis, sizes.maximum(-before, 0), before + size * step + after)
        weights = weights.flip(axis)
    dense = replace(window.unpadded(), strides=(1,) * len(window.strides))
    return convolve(x, weights, bias, dense, groups)
