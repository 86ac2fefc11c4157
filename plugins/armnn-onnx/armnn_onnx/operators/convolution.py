"""Convolutions over one to three axes."""

from dataclasses import replace

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Padding, Value
from armnn_core.compiler.parsing.operators.convolution import convolve, convolve_transposed
from armnn_core.compiler.parsing.operators.windows import Window

from ..call import Call, Rule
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


RULES: dict[str, Rule] = {"Conv": conv, "ConvTranspose": conv_transpose}
