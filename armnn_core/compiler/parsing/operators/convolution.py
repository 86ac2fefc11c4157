"""Convolutions over one to three axes. The layers are channels-last, so each has two permutes."""

import itertools
from collections.abc import Sequence

from .... import layers
from ....graph import sizes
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
    pixels, filters = x.move_axis(1, -1), weights.move_axis(1, -1)
    if x.rank == 3:
        flat = _transposed(window.of_axes(None, 0), groups)
        y = pixels.unsqueeze(1).apply(flat, filters.unsqueeze(1), bias).squeeze(1)
    elif x.rank == 4:
        y = pixels.apply(_transposed(window, groups), filters, bias)
    else:
        y = _transposed_3d(pixels.widened(), filters.widened(), window, groups)
        y = (y + bias.widened().reshape(y.shape[-1]) if bias else y).cast(x.dtype)
    return y.move_axis(-1, 1)


def _transposed(window: Window, groups: int) -> layers.TransposeConvolution2d:
    return layers.TransposeConvolution2d(
        strides=window.strides, dilations=window.dilations, crops=window.padding, groups=groups
    )


def _transposed_3d(x: Value, filters: Value, window: Window, groups: int) -> Value:
    """Each depth tap transposes all slices. With a stride of 2, taps 0 and 2 give the even ones."""
    (batch, depth), span, (before, after) = x.shape[:2], window.spans[0], window.padding[0]
    stride = min(window.strides[0], span) if depth == 1 else window.strides[0]
    plane, most_shift = _transposed(window.of_axes(1, 2), groups), (span - 1) // stride
    phases: dict[int, Value] = {}
    for tap in range(filters.shape[1]):
        shift, phase = divmod(tap * window.dilations[0], stride)
        y = x.flatten(0, 2).apply(plane, filters.window(1, tap, 1).squeeze(1))
        y = y.reshape(batch, depth, 1, *y.shape[1:]).pad_axis(1, shift, most_shift - shift)
        phases[phase] = phases[phase] + y if phase in phases else y
    gaps = itertools.pairwise([*sorted(phases), stride])
    y = concatenate([phases[a].pad_axis(2, 0, b - a - 1) for a, b in gaps], 2).flatten(1, 3)
    stop = (depth - 1) * stride + span - after
    y = y.pad_axis(1, sizes.maximum(-before, 0), sizes.maximum(stop - y.shape[1], 0))
    return y.window(1, sizes.maximum(before, 0), stop - before)
