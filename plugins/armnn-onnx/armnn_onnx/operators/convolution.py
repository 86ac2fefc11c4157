"""Convolutions over one to three axes. The layers are channels-last, so each has two permutes."""

from collections.abc import Sequence
from dataclasses import replace

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Padding, Value, concatenate

from ..call import Call, Rule
from .windows import Window, auto_pad


def _groups(call: Call, x: Value, weights: Value) -> int:
    call.require_rank(x, 3, 5)
    groups = call.integer("group", 1)
    fits = weights.rank == x.rank and groups > 0
    fits = fits and (weights.size > 0) & sizes.equal(weights.shape[0] % groups, 0)
    call.require(fits, f"weights {weights.shape} in {groups} group(s) do not fit input {x.shape}")
    if x.rank == 5:  # Each group is a layer.
        call.emitter.network.limits.check("max_layers", groups, "the number of groups")
    kernel = call.items("kernel_shape", int, ()) or weights.shape[2:]
    call.require_shape(weights.shape[2:], kernel, f"kernel {kernel} does not fit {weights.shape}")
    return groups


def window_of(call: Call, x: Value, weights: Value) -> Window:
    _groups(call, x, weights)
    return Window.over(call, x.shape[2:], weights.shape[2:])


def conv(call: Call, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return convolve(x, weights, bias, window_of(call, x, weights), call.integer("group", 1))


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
    biases: Sequence[Value | None] = bias.flatten().split(groups, 0) if bias else [None] * groups
    parts = zip(x.split(groups, -1), filters.split(groups, 0), biases)
    return concatenate([part.apply(descriptor, *operands) for part, *operands in parts], -1)


def conv_transpose(call: Call, x: Value, weights: Value, bias: Value | None = None) -> Value:
    groups, kernel = _groups(call, x, weights), weights.shape[2:]
    window = Window.explicit(call, kernel)
    window = replace(window, padding=_crops(call, x, window))
    inputs, outputs = weights.shape[0] // groups, weights.shape[1]
    if groups == 1:
        weights = weights.move_axis(0, 1)
    else:
        weights = weights.reshape(groups, inputs, outputs, *kernel).move_axis(1, 2).flatten(0, 2)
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


def _crops(call: Call, x: Value, window: Window) -> Padding:
    """What is cut from the full result; a negative crop extends it."""
    image, mode = x.shape[2:], auto_pad(call)
    extras = call.items("output_padding", int, ()) or (0,) * len(image)
    wanted = call.items("output_shape", int, ())[-len(image) :]
    if not wanted and mode.startswith("SAME"):
        wanted = tuple(size * stride for size, stride in zip(image, window.strides))
    fits = (
        len(extras) == len(image)
        and len(wanted) in (0, len(image))
        and sizes.minimum(*extras, *wanted) >= 0
    )
    call.require(fits, f"output_padding {extras} or output_shape {wanted} does not fit {x.shape}")
    crops = []
    for axis, (before, after) in enumerate(
        (window.unpadded() if mode == "VALID" else window).padding
    ):
        if wanted:
            full = (image[axis] - 1) * window.strides[axis] + window.spans[axis] + extras[axis]
            total = full - wanted[axis]
            before = sizes.maximum(total // 2 if mode == "SAME_UPPER" else total - total // 2, 0)
            after = total - before
        crops.append((before, after - extras[axis]))
    return tuple(crops)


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


RULES: dict[str, Rule] = {"Conv": conv, "ConvTranspose": conv_transpose}
