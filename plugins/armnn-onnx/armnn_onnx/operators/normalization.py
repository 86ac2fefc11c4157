"""Operators that rescale values by statistics."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from .widening import in_float32

_STASH = "stash_type"
"""The least precision of the statistics. Ours have float32's, or that of the input."""


def _epsilon(call: Call) -> float:
    return call.number("epsilon", 1e-5)


def _moments(x: Value, axes: Iterable[int]) -> tuple[Value, Value]:
    axes = tuple(axes)
    mean = x.reduce("mean", axes)
    return mean, (x - mean).square().reduce("mean", axes)


def _inverse_deviation(call: Call, variance: Value) -> Value:
    return (variance + _epsilon(call)).apply(layers.Rsqrt())


def _standardized(call: Call, x: Value) -> Value:
    """With mean 0 and variance 1 along the last axis."""
    ones, zeros = (call.full(x.shape[-1:], value, x.dtype) for value in (1, 0))
    return x.apply(layers.LayerNormalization(epsilon=_epsilon(call)), ones, zeros)


def batch_normalization(
    call: Call, x: Value, scale: Value, bias: Value, mean: Value, variance: Value
) -> list[Value]:
    call.require_rank(x, 1)
    if x.rank == 1:  # A batch of one channel.
        y, *running = batch_normalization(call, x.unsqueeze(1), scale, bias, mean, variance)
        return [y.squeeze(1), *running]
    running, momentum = [], call.number("momentum", 0.9)
    if call.flag("training_mode") or (call.opset < 14 and len(call.node.outputs) > 1):
        current = _moments(x.widened(), (0, *range(2, x.rank)))
        running = [
            _blended(old, new.flatten(), momentum) for old, new in zip((mean, variance), current)
        ]
        mean, variance = current
    # The parameters have types of their own, and a variance often needs the wider one.
    statistics = mean, variance, scale, bias
    wide = x.cast(np.result_type(x.dtype, *(p.dtype for p in statistics)))
    parameters = [p.flatten().cast(wide.dtype) for p in statistics]
    descriptor = layers.BatchNormalization(epsilon=_epsilon(call))
    if not call.flag("spatial", True):
        return [wide.flatten(1).apply(descriptor, *parameters).cast(x.dtype).reshape(*x.shape)]
    y = wide.move_axis(1, -1).apply(descriptor, *parameters)
    return [y.cast(x.dtype).move_axis(-1, 1), *running]


def _blended(old: Value, new: Value, momentum: float) -> Value:
    wide = old.widened()
    return (wide * momentum + new.cast(wide.dtype) * (1 - momentum)).cast(old.dtype)


def instance_normalization(call: Call, x: Value, scale: Value, bias: Value) -> Value:
    call.require_rank(x, 3)
    pixels = x.move_axis(1, -1).widened()
    mean, variance = _moments(pixels, range(1, x.rank - 1))
    factor = _inverse_deviation(call, variance) * scale.widened()
    return ((pixels - mean) * factor + bias.widened()).cast(x.dtype).move_axis(-1, 1)


@in_float32
def group_normalization(call: Call, x: Value, scale: Value, bias: Value) -> Value:
    call.require_rank(x, 2)
    call.ignore(_STASH)
    groups = call.integer("num_groups")
    call.require(
        groups > 0 and sizes.equal(x.shape[1] % groups, 0), f"{groups} groups do not fit {x.shape}"
    )
    y = _standardized(call, x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    if call.opset >= 21:  # Before, the parameters were for each group.
        y = y.reshape(*x.shape)
    return (y * scale.along(1, y.rank) + bias.along(1, y.rank)).reshape(*x.shape)


def layer_normalization(
    call: Call, x: Value, scale: Value, bias: Value | None = None
) -> list[Value]:
    axis = call.axis(call.integer("axis", -1), x.rank)
    rows, shape, stash = x.flatten(axis), x.shape[axis:], call.dtype(_STASH, np.float32)
    bias = bias or call.full(shape, 0, x.dtype)
    if max(scale.rank, bias.rank) <= len(shape) and x.dtype == scale.dtype == bias.dtype:
        parameters = [p.broadcast_to(shape).flatten() for p in (scale, bias)]
        y = rows.apply(layers.LayerNormalization(epsilon=_epsilon(call)), *parameters)
        y = y.reshape(*x.shape)
    else:
        y = _standardized(call, rows.widened()).reshape(*x.shape)
        y = (y * scale.widened() + bias.widened()).cast(x.dtype)
    if not call.wants(1) and not call.wants(2):
        return [y]
    mean, variance = _moments(x.cast(stash), range(axis, x.rank))
    return [y, mean, _inverse_deviation(call, variance)]


def rms_normalization(call: Call, x: Value, scale: Value) -> Value:
    call.ignore(_STASH)
    axis = call.axis(call.integer("axis", -1), x.rank)
    if scale.rank <= x.rank - axis and x.dtype == scale.dtype:
        gamma = scale.broadcast_to(x.shape[axis:]).flatten()
        y = x.flatten(axis).apply(layers.RmsNormalization(epsilon=_epsilon(call)), gamma)
        return y.reshape(*x.shape)
    gain = scale.widened()
    return ((x.widened() * inverse_rms(call, x)).cast(gain.dtype) * gain).cast(scale.dtype)


def inverse_rms(call: Call, x: Value) -> Value:
    axes = range(call.axis(call.integer("axis", -1), x.rank), x.rank)
    return _inverse_deviation(call, x.widened().square().reduce("mean", axes))


@in_float32
def mean_variance_normalization(call: Call, x: Value) -> Value:
    axes = call.axes(call.items("axes", int, (0, 2, 3)) or range(x.rank), x.rank)
    mean, variance = _moments(x, axes)
    return (x - mean) / (variance.sqrt() + call.number("epsilon", 1e-9))


def lp_normalization(call: Call, x: Value) -> Value:
    axis, order, wide = call.integer("axis", -1), call.integer("p", 2), x.widened()
    call.require(order in (1, 2), f"p must be 1 or 2, not {order}")
    norm = (
        abs(wide).reduce("sum", [axis])
        if order == 1
        else wide.square().reduce("sum", [axis]).sqrt()
    )
    return (wide / norm.equals(0).select(1, norm)).cast(x.dtype)


def local_response(call: Call, x: Value) -> Value:
    call.require_rank(x, 2)
    size = call.integer("size")
    descriptor = layers.Normalization(
        size,
        alpha=call.number("alpha", 1e-4) / max(size, 1),
        beta=call.number("beta", 0.75),
        bias=call.number("bias", 1),
    )
    return x.move_axis(1, -1).apply(descriptor).move_axis(-1, 1)


def _softmax(call: Call, x: Value, axis: int) -> Value:
    return x.apply(layers.Softmax(axis=axis))


def log_softmax(call: Call, x: Value, axis: int) -> Value:
    """The peak's own 1 stays out of the sum, so that a result near 0 keeps its precision."""
    wide = x.widened()
    shifted = wide - wide.reduce("max", [axis])
    others = (shifted < 0).select(shifted.exp(), 0).reduce("sum", [axis])
    peaks = shifted.equals(0).cast(wide.dtype).reduce("sum", [axis])
    return (shifted - (others + (peaks - 1)).log1p()).cast(x.dtype)


def _hardmax(call: Call, x: Value, axis: int) -> Value:
    winners = x.apply(layers.ArgMinMax("max", axis=axis), dtype=np.int64).unsqueeze(axis)
    return winners.equals(call.positions(x.shape[axis], axis, x.rank)).cast(x.dtype)


def over_classes(call: Call, x: Value, *, function: Callable[[Call, Value, int], Value]) -> Value:
    """Before opset 13, the classes were all the axes from `axis` on."""
    if call.opset >= 13:
        return function(call, x, call.axis(call.integer("axis", -1), x.rank))
    axis = call.axis(call.integer("axis", 1), x.rank)
    return function(call, x.flatten(axis), axis).reshape(*x.shape)


RULES: dict[str, Rule] = {
    "BatchNormalization": batch_normalization,
    "GroupNormalization": group_normalization,
    "Hardmax": partial(over_classes, function=_hardmax),
    "InstanceNormalization": instance_normalization,
    "LRN": local_response,
    "LayerNormalization": layer_normalization,
    "LogSoftmax": partial(over_classes, function=log_softmax),
    "LpNormalization": lp_normalization,
    "MeanVarianceNormalization": mean_variance_normalization,
    "RMSNormalization": rms_normalization,
    "Softmax": partial(over_classes, function=_softmax),
}
