"""Pooling over any number of axes, and its inverses."""

import math
from functools import partial

from armnn_core import layers
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.pooling import fold_columns, max_indices, pool
from armnn_core.compiler.parsing.operators.windows import Window

from ..call import Call, Rule
from .widening import in_float32
from .windows import auto_pad, window_over


def _window(call: Call, x: Value) -> Window:
    call.require_rank(x, 3)
    return window_over(call, x.shape[2:], call.items("kernel_shape", int))


def _extended(call: Call, x: Value, window: Window) -> Window:
    if not call.flag("ceil_mode") or auto_pad(call) != "NOTSET":
        return window
    return window.rounded_up(x.shape[2:])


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
    return pool(wide, "average", extended, counted).cast(x.dtype)


def average_of_whole_windows(call: Call, x: Value) -> Value:
    """ONNX Runtime's quantized average, which counts what `ceil_mode` adds as padding too."""
    window = _extended(call, x, _window(call, x))
    return pool(
        x, "average", window, window if call.flag("count_include_pad") else window.unpadded()
    )


def _order(call: Call) -> int:
    order = call.integer("p", 2)
    call.require(order > 0, f"p must be positive, not {order}")
    return order


def lp_pool(call: Call, x: Value) -> Value:
    window, order = _extended(call, x, _window(call, x)), _order(call)
    means = pool(abs(x.widened()) ** order, "average", window, window)
    return ((means * float(math.prod(window.kernel))) ** (1 / order)).cast(x.dtype)


def max_pool(call: Call, x: Value) -> list[Value]:
    window = _extended(call, x, _window(call, x))
    y = pool(x, "max", window, window.unpadded())
    column_major = call.flag("storage_order")
    if not call.wants(1):
        return [y]
    winners = max_indices(call, x, window, column_major=column_major)
    planes = call.positions(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], 1)
    return [y, (winners + planes * call.numbers(math.prod(x.shape[2:]))).reshape(*y.shape)]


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
    return fold_columns(call, x, image, window_over(call, image, kernel))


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
