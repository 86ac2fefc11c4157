"""Convolutions and matrix products. Quantized ones sum integers, exactly, in float64."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer, product_scales

from .real import centred, requantize, to_real

Shape = tuple[int, ...]


def _accumulating(sums_of: Callable[..., Array]) -> Callable[..., Array]:
    """Turn `sums_of(descriptor, x, weights, output shape)` into a layer function."""

    @functools.wraps(sums_of)
    def layer_function(layer: Layer, x: Array, weights: Array, bias: Array | None = None) -> Array:
        output, quantized = layer.output, layer.inputs[0].quantization is not None
        operands = map(centred, layer.inputs, (x, weights))
        sums = sums_of(layer.descriptor, *operands, output.shape)
        if not quantized:
            total = sums if bias is None else sums + to_real(layer.inputs[2], bias)
            return total.astype(output.dtype, copy=False)
        total = sums.astype(np.int64) + (0 if bias is None else bias)
        if output.quantization:
            return requantize(output, total, product_scales(layer))
        return total.astype(output.dtype)

    return layer_function


def _taps(
    descriptor: Any,
    kernel: Shape,
    margins: tuple[tuple[int, int], ...],
    positions: Shape,
    sizes: Shape,
) -> Iterator[tuple[Any, tuple[slice, ...], tuple[slice, ...]]]:
    """Each cell of the kernel, the window `positions` at which it is on a pixel, and those pixels.

    The image has `sizes` inside its `margins`. Those are never allocated, as they may be vast.
    """
    for tap in np.ndindex(*kernel):
        windows, pixels = [], []
        for index, gap, stride, (before, _), count, size in zip(
            tap, descriptor.dilations, descriptor.strides, margins, positions, sizes
        ):
            start = index * gap - before
            first, stop = max(-(start // stride), 0), min(-((start - size) // stride), count)
            windows.append(slice(first, stop))
            pixels.append(slice(start + first * stride, start + (stop - 1) * stride + 1, stride))
        if all(window.start < window.stop for window in windows):
            yield tap, tuple(windows), tuple(pixels)


def _grouped_product(x: Array, weights: Array, groups: int) -> Array:
    """x [..., C] times weights [O, C / groups], each group of channels apart."""
    outputs, depth = weights.shape
    rows = x.reshape(np.prod(x.shape[:-1]), groups, depth).swapaxes(0, 1)
    matrices = np.ascontiguousarray(weights).reshape(groups, outputs // groups, depth)
    return (rows @ matrices.swapaxes(1, 2)).swapaxes(0, 1).reshape(*x.shape[:-1], outputs)


@_accumulating
def convolution(descriptor: Any, x: Array, weights: Array, shape: tuple[int, ...]) -> Array:
    sums = np.zeros(shape, x.dtype)
    kernel, groups = weights.shape[1:-1], getattr(descriptor, "groups", 1)
    taps = _taps(descriptor, kernel, descriptor.padding, shape[1:-1], x.shape[1:-1])
    for tap, windows, pixels in taps:
        sums[:, *windows] += _grouped_product(x[:, *pixels], weights[:, *tap], groups)
    return sums


@_accumulating
def depthwise_convolution(
    descriptor: layers.DepthwiseConvolution, x: Array, weights: Array, shape: tuple[int, ...]
) -> Array:
    sums = np.zeros(shape, x.dtype)
    taps = _taps(descriptor, weights.shape[:2], descriptor.padding, shape[1:3], x.shape[1:3])
    for tap, windows, pixels in taps:
        sums[:, *windows] += np.repeat(x[:, *pixels], shape[3] // x.shape[3], axis=3) * weights[tap]
    return sums


@_accumulating
def transpose_convolution(
    descriptor: layers.TransposeConvolution2d, x: Array, weights: Array, shape: tuple[int, ...]
) -> Array:
    """Each input pixel is a window's position on the output."""
    sums = np.zeros(shape, x.dtype)
    taps = _taps(descriptor, weights.shape[1:3], descriptor.crops, x.shape[1:3], shape[1:3])
    for tap, windows, pixels in taps:
        sums[:, *pixels] += _grouped_product(x[:, *windows], weights[:, *tap], descriptor.groups)
    return sums


@_accumulating
def fully_connected(
    descriptor: layers.FullyConnected, x: Array, weights: Array, shape: tuple[int, ...]
) -> Array:
    return (x.reshape(np.prod(shape[:-1], dtype=int), x.shape[-1]) @ weights.T).reshape(shape)


@_accumulating
def batch_mat_mul(
    descriptor: layers.BatchMatMul, a: Array, b: Array, shape: tuple[int, ...]
) -> Array:
    return a @ (b.swapaxes(-1, -2) if descriptor.transpose_b else b)


FUNCTIONS = {
    "Convolution2d": convolution,
    "Convolution3d": convolution,
    "DepthwiseConvolution": depthwise_convolution,
    "TransposeConvolution2d": transpose_convolution,
    "FullyConnected": fully_connected,
    "BatchMatMul": batch_mat_mul,
}
