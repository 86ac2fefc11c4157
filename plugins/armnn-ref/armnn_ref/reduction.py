"""Layers that combine the values along some axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer, sum_scales

from .real import centred, on_real_values, requantize, to_real


def extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and the highest value of a dtype: the max and the min of nothing."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (False, True)


def sum_or_mean(layer: Layer, x: Array) -> Array:
    output, axes = layer.output, layer.descriptor.axes
    wide = np.float64 if x.dtype.kind == "f" else None
    sums = np.sum(centred(layer.inputs[0], x), axes, dtype=wide).reshape(output.shape)
    if output.quantization:
        return requantize(output, np.asarray(sums), sum_scales(layer))
    count = math.prod(x.shape[axis] for axis in axes) if layer.type == "Mean" else 1
    means = sums / count if wide else (sums - np.fmod(sums, count)) // count
    return np.asarray(means).astype(output.dtype)


def reduce(layer: Layer, x: Array) -> Array:
    output, function, axes = layer.output, layer.descriptor.function, layer.descriptor.axes
    lowest, highest = extremes(x.dtype)
    if function == "sum":
        return sum_or_mean(layer, x)
    if function == "product":
        result = output.info.quantize(np.prod(to_real(layer.inputs[0], x), axes))
    else:
        result = x.max(axes, initial=lowest) if function == "max" else x.min(axes, initial=highest)
    return np.reshape(result, output.shape)


def arg_min_max(layer: Layer, x: Array) -> Array:
    find = np.argmax if layer.descriptor.function == "max" else np.argmin
    return find(x, layer.descriptor.axis).astype(layer.output.dtype)


@on_real_values
def cumulative_sum(descriptor: layers.CumulativeSum, x: Array) -> Array:
    direction = -1 if descriptor.reverse else 1
    lines = np.moveaxis(x, descriptor.axis, 0)[::direction]
    if descriptor.exclusive:
        lines = np.concatenate([np.zeros_like(lines[:1]), lines[:-1]])
    return np.moveaxis(np.cumsum(lines, axis=0)[::direction], 0, descriptor.axis)


def top_k(layer: Layer, x: Array) -> tuple[Array, Array]:
    axis = layer.descriptor.axis
    if layer.descriptor.largest:  # Sorting the mirror image keeps ties in order of index.
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    indices = order.take(np.arange(layer.descriptor.k), axis)
    return np.take_along_axis(x, indices, axis), indices.astype(np.int32)


@on_real_values
def fft(descriptor: layers.Fft, x: Array) -> Array:
    transform = np.fft.ifft if descriptor.inverse else np.fft.fft
    spectrum = transform(np.ascontiguousarray(x).view(np.result_type(x, np.complex64))[..., 0])
    return np.stack([spectrum.real, spectrum.imag], axis=-1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Mean": sum_or_mean,
    "Reduce": reduce,
    "ArgMinMax": arg_min_max,
    "CumulativeSum": cumulative_sum,
    "TopK": top_k,
    "Fft": fft,
}
