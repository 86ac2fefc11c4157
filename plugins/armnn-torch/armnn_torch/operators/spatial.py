"""Convolution and pooling over one to three axes. The batch axis may be left out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from armnn_core import layers
from armnn_core.compiler.parsing import Shape, Value, same_padding
from armnn_core.compiler.parsing.operators.convolution import convolve, convolve_transposed
from armnn_core.compiler.parsing.operators.pooling import fold_columns, max_indices, pool
from armnn_core.compiler.parsing.operators.windows import Window

from ..call import Call, Rule
from .indexing import not_negative

PerAxis: TypeAlias = int | Sequence[int]
"""A single number counts for each axis."""


def per_axis(call: Call, numbers: PerAxis, count: int) -> Shape:
    listed = tuple(numbers) if isinstance(numbers, list | tuple) else (numbers,)
    call.require(len(listed) in (1, count), f"{listed} does not fit {count} axes")
    return listed * (count // len(listed))


def _window(
    call: Call,
    count: int,
    kernel: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis = 1,
) -> Window:
    fields = [per_axis(call, x, count) for x in (kernel, stride, dilation, padding)]
    return Window(fields[0], fields[1], fields[2], tuple(zip(fields[3], fields[3])))


def batched(call: Call, x: Value, count: int) -> Value:
    call.require_rank(x, count + 1, count + 2)
    return x.unsqueeze(0) if x.rank == count + 1 else x


def like_input(y: Value, x: Value) -> Value:
    return y.squeeze(0) if y.rank > x.rank else y


def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: PerAxis = 0,
) -> Value:
    call.require_rank(weight, 3, 5)
    call.require(0 < groups <= weight.shape[0], f"{groups} groups do not fit {weight.shape}")
    kernel, images = weight.shape[2:], batched(call, call.factor(x, weight), weight.rank - 2)
    amounts = 0 if isinstance(padding, str) else padding
    window = _window(call, len(kernel), kernel, stride, amounts, dilation)
    if padding == "same":
        same = same_padding(images.shape[2:], kernel, window.strides, window.dilations)
        window = replace(window, padding=same)
    if not transposed:
        return like_input(convolve(images, weight, bias, window, groups), x)
    extras = per_axis(call, output_padding, len(kernel))
    crops = tuple((before, after - extra) for (before, after), extra in zip(window.padding, extras))
    y = convolve_transposed(images, weight, bias, replace(window, padding=crops), groups)
    return like_input(y, x)


def conv_transpose(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Value:
    return convolution(
        call, x, weight, bias, stride, padding, dilation, groups, True, output_padding
    )


def max_pool(
    call: Call,
    x: Value,
    kernel_size: PerAxis,
    stride: PerAxis = (),
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    count: int,
) -> list[Value]:
    images = batched(call, x, count)
    window = _window(call, count, kernel_size, stride or kernel_size, padding, dilation)
    window = window.rounded_up(images.shape[2:]) if ceil_mode else window
    y = like_input(pool(images, "max", window, window.unpadded()), x)
    return [y, max_indices(call, images, window).reshape(*y.shape)] if call.wants(1) else [y]


def average_pool(
    call: Call,
    x: Value,
    kernel_size: PerAxis,
    stride: PerAxis = (),
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    count: int,
) -> Value:
    images = batched(call, x, count)
    window = _window(call, count, kernel_size, stride or kernel_size, padding)
    if x.dtype.kind != "f":
        raise call.unsupported("averages of integers")
    extended = window.rounded_up(images.shape[2:]) if ceil_mode else window
    if divisor_override:
        y = pool(images, "average", extended, extended) * (
            math.prod(window.kernel) / divisor_override
        )
    else:
        y = pool(images, "average", extended, window if count_include_pad else window.unpadded())
    return like_input(y, x)


def max_unpool(call: Call, x: Value, indices: Value, output_size: Sequence[int]) -> Value:
    planes = x.shape[: x.rank - len(output_size)]
    zeros, start = call.full((*planes, math.prod(output_size)), 0, x.dtype), len(planes)
    places = not_negative(call, indices.flatten(start), zeros.shape[-1])
    y = zeros.apply(layers.ScatterElements(axis=start), places, x.flatten(start))
    return y.reshape(*planes, *output_size)


def im2col(
    call: Call, x: Value, kernel_size: PerAxis, dilation: PerAxis, padding: PerAxis, stride: PerAxis
) -> Value:
    window, images = _window(call, 2, kernel_size, stride, padding, dilation), batched(call, x, 2)
    y, counts = images.pad([(0, 0), (0, 0), *window.padding]), window.positions(images.shape[2:])
    for axis in 1, 0:  # Each becomes two: the taps, and the positions.
        taps = call.positions(window.kernel[axis], 0, 2) * window.dilations[axis]
        y = y.take(taps + call.positions(counts[axis]) * window.strides[axis], 2 + axis)
    columns = y.permute(0, 1, 2, 4, 3, 5).flatten(4).flatten(1, 4)
    return columns if x.rank == 4 else columns.squeeze(0)


def col2im(
    call: Call,
    x: Value,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis,
    padding: PerAxis,
    stride: PerAxis,
) -> Value:
    window = _window(call, 2, kernel_size, stride, padding, dilation)
    call.require_size(image := per_axis(call, output_size, 2))
    y = fold_columns(call, batched(call, x, 1), image, window)
    return y if x.rank == 3 else y.squeeze(0)


RULES: dict[str, Rule] = {
    "_convolution conv1d conv2d conv3d convolution": convolution,
    "conv_transpose1d conv_transpose2d conv_transpose3d": conv_transpose,
    **{f"avg_pool{n}d": partial(average_pool, count=n) for n in (1, 2, 3)},
    **{f"max_pool{n}d max_pool{n}d_with_indices": partial(max_pool, count=n) for n in (1, 2, 3)},
    "col2im": col2im,
    "im2col": im2col,
    "max_unpool2d": max_unpool,
}
