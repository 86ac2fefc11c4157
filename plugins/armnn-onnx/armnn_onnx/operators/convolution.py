"""Convolutions over one to three axes."""

from dataclasses import replace

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Padding, Value, concatenate
from armnn_core.compiler.parsing.operators.convolution import convolve, convolve_transposed
from armnn_core.compiler.parsing.operators.windows import Window

from ..call import Call, Rule
from .widening import in_float32
from .windows import auto_pad, explicit_window, window_over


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
    return window_over(call, x.shape[2:], weights.shape[2:])


def conv(call: Call, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return convolve(x, weights, bias, window_of(call, x, weights), call.integer("group", 1))


def conv_transpose(call: Call, x: Value, weights: Value, bias: Value | None = None) -> Value:
    groups, kernel = _groups(call, x, weights), weights.shape[2:]
    window = explicit_window(call, kernel)
    window = replace(window, padding=_crops(call, x, window))
    return convolve_transposed(x, weights, bias, window, groups)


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


@in_float32
def causal_conv(
    call: Call, x: Value, weights: Value, bias: Value | None = None, past: Value | None = None
) -> list[Value]:
    """A depthwise convolution over x and the samples before it, and the last of those samples."""
    for operand in x, weights:
        call.require_rank(operand, 3, 3)
    (batch, channels, length), dilation = x.shape, call.integer("dilation", 1)
    call.require(0 < dilation < 2**31, f"dilation must be positive, not {dilation}")
    problem = f"weights {weights.shape} do not fit input {x.shape}"
    call.require_shape(weights.shape[:2], (channels, 1), problem)
    shape = batch, channels, (weights.shape[2] - 1) * dilation
    call.require_size(shape, x.dtype)
    past = past or call.full(shape, 0, x.dtype)
    call.require_shape(past.shape, shape, f"its state must have shape {shape}, not {past.shape}")
    samples = concatenate([past, x], 2)
    window = Window(weights.shape[2:], (1,), (dilation,), ((0, 0),))
    y = convolve(samples, weights, bias, window, int(channels)) if length != 0 else x
    y = y if call.choice("activation", ("none", "silu", "swish")) == "none" else y.activate("silu")
    return [y, samples.window(2, length, shape[2])]


RULES: dict[str, Rule] = {
    "CausalConvWithState": causal_conv,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
}
