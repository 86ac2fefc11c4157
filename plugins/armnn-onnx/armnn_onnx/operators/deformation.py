"""DeformConv: each tap reads the image at an offset of its own, by linear interpolation."""

import functools
import itertools
import math

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Shape, Value
from armnn_core.compiler.parsing.operators.convolution import convolve
from armnn_core.compiler.parsing.operators.windows import Window

from ..call import Call, Rule
from .convolution import window_of
from .widening import in_float32


def _neighbours(call: Call, centres: Value, size: int) -> list[tuple[Value, Value]]:
    """The indices on both sides, and their weights. Outside the image, those are 0."""
    below, last = centres.floor(), call.numbers(size - 1).cast(centres.dtype)
    sides = (below, 1 - (centres - below)), (below + 1, centres - below)
    inside = [(place >= 0) & (place <= last) for place, _ in sides]
    return [
        (fits.select(place, 0).cast(np.int32), fits.select(weight, 0))
        for fits, (place, weight) in zip(inside, sides)
    ]


def _centres(call: Call, window: Window, outputs: Shape, offsets: Value, axis: int) -> Value:
    """Where each tap reads along one axis, in the layout [N, groups, *outputs, *kernel]."""
    count, rank = len(outputs), offsets.rank - 1
    starts = call.positions(outputs[axis], 2 + axis, rank) * window.strides[axis]
    taps = call.positions(window.kernel[axis], 2 + count + axis, rank) * window.dilations[axis]
    grid = starts + taps - call.numbers(window.padding[axis][0])
    return grid.cast(offsets.dtype) + offsets.at(-1, axis)


@in_float32
def deform_conv(
    call: Call,
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
) -> Value:
    """The samples become the channels of a pointwise convolution."""
    window, groups = window_of(call, x, weights), call.integer("offset_group", 1)
    (batch, channels, *image), kernel = x.shape, window.kernel
    fits = groups > 0 and sizes.equal(channels % groups, 0)
    call.require(fits, f"{groups} groups of offsets do not fit {channels} channels")
    outputs, taps, count = window.positions(tuple(image)), math.prod(kernel), len(kernel)

    def by_taps(name: str, y: Value, *each: int) -> Value:
        """[N, groups, *outputs, *kernel, *each]."""
        shape = (batch, groups * taps * math.prod(each), *outputs)
        call.require_shape(y.shape, shape, f"its {name} must have shape {shape}, not {y.shape}")
        grouped = y.reshape(batch, groups, taps * math.prod(each), *outputs)
        return grouped.move_axis(2, -1).reshape(batch, groups, *outputs, *kernel, *each)

    offsets, factors = by_taps("offsets", offsets, count), [by_taps("mask", mask)] if mask else []
    sides = [
        _neighbours(call, _centres(call, window, outputs, offsets, axis), size)
        for axis, size in enumerate(image)
    ]
    pixels = x.reshape(batch, groups, channels // groups, math.prod(image)).move_axis(2, 3)
    terms = []
    for corner in itertools.product(*sides):
        flat = corner[0][0]
        for size, (index, _) in zip(image[1:], corner[1:]):
            flat = flat * call.numbers(size, np.int32) + index
        weight = functools.reduce(Value.__mul__, [*(weight for _, weight in corner), *factors])
        terms.append(pixels.apply(layers.Gather(axis=2, batch_dims=2), flat) * weight.unsqueeze(-1))
    samples = sum(terms[1:], terms[0]).reshape(batch, groups, *outputs, taps, channels // groups)
    columns = samples.move_axis(-1, -2).move_axis(1, -3).flatten(1 + count).move_axis(-1, 1)
    pointwise = Window((1,) * count, (1,) * count, (1,) * count, ((0, 0),) * count)
    filters = weights.reshape(weights.shape[0], weights.shape[1] * taps, *pointwise.kernel)
    return convolve(columns, filters, bias, pointwise, call.integer("group", 1))


RULES: dict[str, Rule] = {"DeformConv": deform_conv}
