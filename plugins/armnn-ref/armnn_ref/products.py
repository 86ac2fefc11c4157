"""Convolutions and matrix products. Quantized ones sum integers, exactly, in float64."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer, product_scales

from .real import centred, requantize, to_real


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
        if x.itemsize == 1:
            total = total.astype(np.int32)
        return requantize(output, total, product_scales(layer)) if output.quantization else total

    return layer_function


def _taps(
    descriptor: Any, x: Array, kernel: tuple[int, ...], positions: tuple[int, ...]
) -> Iterator[tuple[Any, Array]]:
    """Each cell of the kernel, with the input that it meets at every output position."""
    padded = np.pad(x, ((0, 0), *descriptor.padding, (0, 0)))
    for tap in np.ndindex(*kernel):
        yield tap, padded[:, *_grid(descriptor, tap, positions)]


def _grid(descriptor: Any, tap: tuple[int, ...], counts: tuple[int, ...]) -> list[slice]:
    return [
        slice(index * dilation, index * dilation + (count - 1) * stride + 1, stride)
        for index, count, stride, dilation in zip(
            tap, counts, descriptor.strides, descriptor.dilations
        )
    ]


def _grouped_product(x: Array, weights: Array, groups: int) -> Array:
    """x [..., C] times weights [O, C / groups], each group of channels apart."""
    outputs, depth = weights.shape
    rows = x.reshape(np.prod(x.shape[:-1]), groups, depth).swapaxes(0, 1)
    matrices = np.ascontiguousarray(weights).reshape(groups, outputs // groups, depth)
    return (rows @ matrices.swapaxes(1, 2)).swapaxes(0, 1).reshape(*x.shape[:-1], outputs)


@_accumulating
def convolution(descriptor: Any, x: Array, weights: Array, shape: tuple[int, ...]) -> Array:
    sums = np.zeros(shape, x.dtype)
    for tap, inputs in _taps(descriptor, x, weights.shape[1:-1], shape[1:-1]):
        sums += _grouped_product(inputs, weights[:, *tap], getattr(descriptor, "groups", 1))
    return sums


@_accumulating
def depthwise_convolution(
    descriptor: layers.DepthwiseConvolution, x: Array, weights: Array, shape: tuple[int, ...]
) -> Array:
    sums = np.zeros(shape, x.dtype)
    x = np.repeat(x, shape[3] // x.shape[3], axis=3)
    for tap, inputs in _taps(descriptor, x, weights.shape[:2], shape[1:3]):
        sums += inputs * weights[tap]
    return sums


@_accumulating
def transpose_convolution(
    descriptor: layers.TransposeConvolution2d, x: Array, weights: Array, shape: tuple[int, ...]
) -> Array:
    sizes = [size + sum(crops) for size, crops in zip(shape[1:3], descriptor.crops)]
    full = np.zeros((shape[0], *sizes, shape[3]), x.dtype)
    for tap in np.ndindex(*weights.shape[1:3]):
        products = _grouped_product(x, weights[:, *tap], descriptor.groups)
        full[:, *_grid(descriptor, tap, x.shape[1:3])] += products
    crops = np.array(((0, 0), *descriptor.crops, (0, 0)))
    top, left = np.maximum(crops[1:3, 0], 0)
    return np.pad(full, np.maximum(-crops, 0))[:, top : top + shape[1], left : left + shape[2]]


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
