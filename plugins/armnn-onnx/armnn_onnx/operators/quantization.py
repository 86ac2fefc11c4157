"""Quantization, and the standard operators on quantized tensors.

A QLinear operator is its float twin between `dequantize` and `quantize`, which `quantized` turns
into a layer on integers. Parameters that no tensor type can hold, such as a scale that is known
only at run time, go through elementwise layers.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from armnn_core import Quantization, TensorInfo, layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value, derived_constant, settled
from armnn_core.compiler.parsing.operators.convolution import convolve
from armnn_core.compiler.parsing.operators.products import mat_mul

from ..call import Call, Rule
from ..narrow_types import BFLOAT16, BY_NUMBER, NarrowType
from ..narrowed import kind_of, rounded
from ..packed import Blocked, Packed
from ..quantized import SUMS, Deferred, Dequantized, Storage, reinterpret, stored_as
from ..result_types import result_kind
from .convolution import conv, window_of


def _as_type(x: Value, scale: Value, zero: Value | None, axis: int) -> Quantization | None:
    """The parameters as part of a tensor's type, if they can be."""
    scales, zeros = scale.data, np.zeros(1) if zero is None else zero.data
    if scales is None or zeros is None or scale.dtype != np.float32:
        return None
    if scales.size == zeros.size == 1:
        return _per_tensor(scales.item(), zeros.item())
    if not scales.size or not np.all((scales >= np.finfo(np.float32).tiny) & np.isfinite(scales)):
        return None
    if not x.is_constant or not -x.rank <= axis < x.rank or max(scales.ndim, zeros.ndim) > 1:
        return None
    if not {scales.size, zeros.size} <= {1, x.shape[axis]}:
        return None
    return Quantization(np.broadcast_to(scales, x.shape[axis]), zeros, axis=axis % x.rank)


@functools.lru_cache(maxsize=256)
def _per_tensor(scale: float, zero: int) -> Quantization | None:
    return Quantization(scale, zero) if np.finfo(np.float32).tiny <= scale < math.inf else None


def _spread(call: Call, parameter: Value, x: Value, axis: int) -> Value:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if settled(sizes.equal(parameter.size, 1)) is True:
        return parameter.reshape()
    axis = call.axis(axis, x.rank)
    if (block := call.integer("block_size", 0)) > 0:
        blocks = call.positions(x.shape[axis]).apply(layers.FloorDivision(), call.numbers(block))
        return parameter.take(blocks, axis)
    if parameter.rank > 1:
        return parameter
    fits = sizes.equal(parameter.size, x.shape[axis])
    call.require(
        fits, f"{parameter.size} scales or zero points do not fit axis {axis} of {x.shape}"
    )
    return parameter.along(axis, x.rank)


def dequantize(call: Call, x: Value, scale: Value, zero: Value | None, axis: int = 0) -> Value:
    """The real values of `x`, in float32."""
    is_integer = x.dtype.kind in "iu" and x.dtype.itemsize <= 4
    call.require(is_integer or kind_of(x), f"it cannot dequantize {x.info}")
    call.require(not zero or zero.dtype == x.dtype, f"the zero point must be {x.dtype}")
    scale = scale.cast(np.float32)
    blocked = call.integer("block_size", 0) > 0
    has_type = is_integer and x.dtype != np.uint32 and not blocked
    if has_type and (quantization := _as_type(x, scale, zero, axis)):
        return Dequantized(call.emitter, reinterpret(call.emitter, x.tensor, quantization))
    real = x.cast(np.float32)
    if zero:
        real = real - _spread(call, zero, x, axis).cast(np.float32)
    return real * _spread(call, scale, x, axis)


def quantize(
    call: Call,
    x: Value,
    scale: Value,
    zero: Value | None,
    axis: int = 0,
    dtype: DTypeLike = np.uint8,
    kind: NarrowType | None = None,
) -> Value:
    """`x` as plain integers of the zero point's dtype; without a zero point, of `dtype`."""
    target = zero.dtype if zero else np.dtype(dtype)
    kind = kind_of(zero) or kind
    fits = kind or (target.kind in "iu" and target.itemsize <= 2)
    call.require(fits, f"it cannot quantize to {target}")
    is_activation = x.dtype == np.float32 and not x.is_constant and not kind and not kind_of(scale)
    if is_activation and (quantization := _as_type(x, scale, zero, axis)):
        stored = stored_as(x, Storage(target, quantization))
        return call.emitter.wrap(reinterpret(call.emitter, stored, None))
    levels = x.cast(scale.dtype) / _spread(call, scale, x, axis)
    levels = rounded(levels, BFLOAT16) if kind_of(scale) is BFLOAT16 else levels
    levels = (levels if target.kind == "f" else levels.round()).cast(np.float32)
    if zero and not (target.kind == "f" and zero.scalar == 0):  # It would change a zero's sign.
        levels = levels + _spread(call, zero, x, axis).cast(np.float32)
    return (levels.clamp(*kind.limits) if kind and target.kind != "f" else levels).cast(target)


def dequantize_linear(call: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    axis, dtype = call.integer("axis", 1), call.dtype("output_dtype", scale.dtype)

    def real() -> Value:
        return dequantize(call, x, scale, zero, axis).cast(dtype)

    blocks = Blocked.of(x, scale, zero, axis, call.integer("block_size", 0))
    return Packed(blocks, dtype, real) if blocks else real()


def quantize_linear(call: Call, x: Value, scale: Value, zero: Value | None = None) -> Value:
    precision = call.dtype("precision", scale.dtype if scale.dtype.kind == "f" else np.float64)
    dtype = call.dtype("output_dtype", np.uint8)
    call.ignore("saturate", "block_size")
    x, scale = x.cast(precision), scale.cast(precision)
    if BY_NUMBER.get(number := call.integer("precision", 0)) is BFLOAT16:
        x, scale = rounded(x, BFLOAT16), rounded(scale, BFLOAT16)
    elif number:
        scale = call.emitter.wrap(scale.tensor)
    return quantize(
        call, x, scale, zero, call.integer("axis", 1), dtype, result_kind(call.node, ())
    )


def dynamic_quantize_linear(call: Call, x: Value) -> list[Value]:
    low = x.reduce("min", range(x.rank), keep_dims=False).minimum(0)
    high = x.reduce("max", range(x.rank), keep_dims=False).maximum(0)
    scale = high.equals(low).select(1, (high - low) / 255)
    zero = (-low / scale).round().cast(np.uint8)
    return [quantize(call, x, scale, zero), scale, zero]


def qlinear_conv(
    call: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weights: Value,
    weight_scale: Value,
    weight_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
) -> Value:
    real = dequantize(call, x, x_scale, x_zero, 1)
    weights = dequantize(call, weights, weight_scale, weight_zero)
    bias = bias and dequantize(call, bias, x_scale * weight_scale, None)
    return quantize(call, conv(call, real, weights, bias), y_scale, y_zero, 1)


def qlinear_mat_mul(
    call: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    a, b = dequantize(call, a, a_scale, a_zero, -2), dequantize(call, b, b_scale, b_zero, -1)
    return quantize(call, mat_mul(call, a, b), y_scale.cast(np.float32), y_zero, -2)


def _centred(
    call: Call, x: Value, zero: Value | None, axis: int, *, per_axis: bool
) -> tuple[Value, Value | None]:
    """`x` less a constant zero point; or `x`, and a zero point for the caller to correct for."""
    call.require(x.dtype in ("int8", "uint8"), f"it takes 8-bit integers, not {x.info}")
    one = call.constant(1, np.float32)
    if zero is None or ((per_axis or zero.size == 1) and _as_type(x, one, zero, axis)):
        return dequantize(call, x, one, zero, axis), None
    return dequantize(call, x, one, None), _spread(call, zero, x, axis).cast(np.int32)


def _sums(call: Call, product: Value) -> Value:
    sums = product.on_integers(SUMS) if isinstance(product, Deferred) else None
    if sums is None:
        raise call.error("its zero points do not fit its operands")
    return call.emitter.wrap(sums)


def _totals(call: Call, x: Value, zero: Value | None, zero_axis: int, axes: Sequence[int]) -> Value:
    """The sums of `x - zero` along `axes`, which are kept."""
    if x.is_constant:  # In one step, without a widened copy of the weights.
        weights, shape = (
            x.tensor,
            [1 if i - x.rank in axes or i in axes else n for i, n in enumerate(x.shape)],
        )
        totals = call.emitter.wrap(
            derived_constant(
                lambda: np.asarray(weights.data).sum(tuple(axes), np.int32, keepdims=True),
                weights,
                key=("totals", *axes),
                info=TensorInfo(shape, np.int32),
            )
        )
    else:
        totals = x.cast(np.int32).reduce("sum", axes)
    count = call.numbers(math.prod(x.shape[axis] for axis in axes), np.int32)
    return totals - _spread(call, zero, x, zero_axis).cast(np.int32) * count if zero else totals


def mat_mul_integer(
    call: Call, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    """`(a - p)(b - q) = ab - p * sum(b - q) - q * sum(a)`, for zero points that come as data."""
    call.require(a.rank and b.rank, "it cannot multiply scalars")
    if b.rank == 1:
        return mat_mul_integer(call, a, b.unsqueeze(1), a_zero, b_zero).squeeze(-1)
    if a.rank == 1:
        return mat_mul_integer(call, a.unsqueeze(0), b, a_zero, b_zero).squeeze(-2)
    left, left_offset = _centred(call, a, a_zero, -2, per_axis=False)
    right, right_offset = _centred(call, b, b_zero, -1, per_axis=True)
    sums = _sums(call, mat_mul(call, left, right))
    if left_offset:
        sums = sums - left_offset * _totals(call, b, b_zero, -1, [-2])
    if right_offset:
        sums = sums - right_offset * _totals(call, a, None if left_offset else a_zero, -2, [-1])
    return sums


def conv_integer(
    call: Call, x: Value, weights: Value, x_zero: Value | None = None, zero: Value | None = None
) -> Value:
    """As `mat_mul_integer`. Padding with the zero point makes its correction uniform."""
    window, groups = window_of(call, x, weights), call.integer("group", 1)
    if x_zero and not x_zero.is_constant:
        x, window = x.pad(((0, 0), (0, 0), *window.padding), x_zero), window.unpadded()
    call.require(not x_zero or sizes.equal(x_zero.size, 1), "its input must have one zero point")
    image, image_offset = _centred(call, x, x_zero, 1, per_axis=False)
    filters, filter_offset = _centred(call, weights, zero, 0, per_axis=True)
    sums = _sums(call, convolve(image, filters, None, window, groups))
    if image_offset:
        totals = _totals(call, weights, zero, 0, range(1, x.rank))
        sums = sums - image_offset * totals.along(1, x.rank)
    if filter_offset:
        ones, _ = _centred(call, call.full(weights.shape, 1, np.int8), None, 0, per_axis=False)
        windows = _sums(call, convolve(image, ones, None, window, groups))
        sums = sums - filter_offset.along(1, x.rank) * windows
    return sums


RULES: dict[str, Rule] = {
    "ConvInteger": conv_integer,
    "MatMulInteger": mat_mul_integer,
    "DequantizeLinear": dequantize_linear,
    "DynamicQuantizeLinear": dynamic_quantize_linear,
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_mat_mul,
    "QuantizeLinear": quantize_linear,
}
