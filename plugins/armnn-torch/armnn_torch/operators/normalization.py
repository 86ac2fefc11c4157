"""Operators that rescale values by statistics."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, equal

from ..call import Call, Rule
from .reduction import norm_along


def _parameter(call: Call, given: Value | None, size: int, default: float) -> Value:
    return call.operand(given).flatten() if given else call.full([size], default, call.dtype)


def _statistics(x: Value, axes: Sequence[int], eps: float) -> list[Value]:
    """The mean, and the inverse of the standard deviation."""
    mean = x.reduce("mean", axes)
    return [mean, ((x - mean).square().reduce("mean", axes) + eps).apply(layers.Rsqrt())]


def _per_channel(call: Call, x: Value, weight: Value | None, bias: Value | None) -> Value:
    y = x * call.operand(weight).along(1, x.rank) if weight else x
    return y + call.operand(bias).along(1, x.rank) if bias else y


def batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    momentum: float,
    eps: float,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    training: bool = False,
) -> list[Value | None]:
    del momentum  # It concerns the running statistics' updates.
    if x.size == 0:
        return [x, None, None]
    call.require_rank(x, 2)
    pixels, channels = call.operand(x).move_axis(1, -1), x.shape[1]
    if running_mean and running_var:
        if training:
            raise call.unsupported("normalizations in training mode (call model.eval() first)")
        mean, variance = call.operand(running_mean), call.operand(running_var)
    else:
        mean = pixels.reduce("mean", range(x.rank - 1), keep_dims=False)
        variance = (pixels - mean).square().reduce("mean", range(x.rank - 1), keep_dims=False)
    gamma, beta = _parameter(call, weight, channels, 1), _parameter(call, bias, channels, 0)
    y = pixels.apply(layers.BatchNormalization(epsilon=eps), mean, variance, gamma, beta)
    return [y.move_axis(-1, 1), None, None]


def instance_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Value | None:
    if running_mean or not use_input_stats:
        running = running_mean, running_var
        return batch_norm(call, x, weight, bias, momentum, eps, *running, use_input_stats)[0]
    pixels = x.move_axis(1, -1)
    mean, factor = _statistics(pixels, range(1, x.rank - 1), eps)
    return _per_channel(call, ((pixels - mean) * factor).move_axis(-1, 1), weight, bias)


def layer_norm(
    call: Call,
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> list[Value]:
    rows = _rows(call, x, normalized_shape)
    gamma, beta = (
        _parameter(call, *x) for x in ((weight, rows.shape[-1], 1), (bias, rows.shape[-1], 0))
    )
    y = rows.apply(layers.LayerNormalization(epsilon=eps), gamma, beta).reshape(*x.shape)
    wanted = call.wants(1) or call.wants(2)
    return [y, *(_statistics(x, range(rows.rank - 1, x.rank), eps) if wanted else ())]


def _rows(call: Call, x: Value, shape: Sequence[int]) -> Value:
    start = x.rank - len(shape)
    call.require_shape(x.shape[max(start, 0) :], shape, f"{x.shape} does not end in {shape}")
    return call.operand(x).flatten(start)


def rms_norm(
    call: Call,
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None = None,
    eps: float | None = None,
) -> list[Value | None]:
    rows = _rows(call, x, normalized_shape)
    descriptor = layers.RmsNormalization(
        epsilon=float(np.finfo(x.dtype).eps) if eps is None else eps
    )
    return [
        rows.apply(descriptor, _parameter(call, weight, rows.shape[-1], 1)).reshape(*x.shape),
        None,
    ]


def group_norm(
    call: Call,
    x: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> list[Value]:
    fits = num_groups > 0 and equal(x.shape[1] % num_groups, 0)
    call.require(fits, f"{num_groups} groups do not fit {x.shape}")
    rows = x.reshape(x.shape[0], num_groups, size := math.prod(x.shape[1:]) // num_groups)
    ones, zeros = (call.full([size], value, x.dtype) for value in (1, 0))
    y = rows.apply(layers.LayerNormalization(epsilon=eps), ones, zeros).reshape(*x.shape)
    statistics = _statistics(rows, [2], eps) if call.wants(1) or call.wants(2) else []
    return [_per_channel(call, y, weight, bias), *(value.squeeze(2) for value in statistics)]


def native_group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> list[Value]:
    call.require(equal(N * C * HxW, x.size), f"its sizes do not fit {x.shape}")
    return group_norm(call, x, group, weight, bias, eps)


def weight_norm(call: Call, v: Value, g: Value, dim: int = 0) -> list[Value]:
    """The norm is over all other axes, and with a `dim` of -1 over all."""
    kept = None if dim == -1 else call.axis(dim, v.rank)
    norm = norm_along(v, 2, tuple(axis for axis in range(v.rank) if axis != kept))
    return [v * (g / norm), norm]


RULES: dict[str, Rule] = {
    "_fused_rms_norm rms_norm": rms_norm,
    "_native_batch_norm_legit _native_batch_norm_legit_no_training": batch_norm,
    "_weight_norm _weight_norm_interface": weight_norm,
    "batch_norm native_batch_norm": batch_norm,
    "group_norm": group_norm,
    "instance_norm": instance_norm,
    "layer_norm native_layer_norm": layer_norm,
    "native_group_norm": native_group_norm,
}
