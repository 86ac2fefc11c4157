"""Layers that rescale values by statistics."""

from __future__ import annotations

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array

from .real import on_real_values


def standardize(x: Array, epsilon: float) -> Array:
    """`x` with mean 0 and variance 1 along its last axis."""
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


@on_real_values
def batch_normalization(
    descriptor: layers.BatchNormalization,
    x: Array,
    mean: Array,
    variance: Array,
    gamma: Array,
    beta: Array,
) -> Array:
    return (x - mean) / np.sqrt(variance + descriptor.epsilon) * gamma + beta


@on_real_values
def layer_normalization(
    descriptor: layers.LayerNormalization, x: Array, gamma: Array, beta: Array
) -> Array:
    return standardize(x, descriptor.epsilon) * gamma + beta


@on_real_values
def l2_normalization(descriptor: layers.L2Normalization, x: Array) -> Array:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), descriptor.epsilon)


@on_real_values
def local_response(descriptor: layers.Normalization, x: Array) -> Array:
    before, after = (descriptor.size - 1) // 2, descriptor.size // 2
    squares, energy = np.square(x), np.empty_like(x)
    for channel in range(x.shape[-1]):
        energy[..., channel] = squares[..., max(channel - before, 0) : channel + after + 1].sum(-1)
    return x / (descriptor.bias + descriptor.alpha * energy) ** descriptor.beta


def _below_peak(descriptor: layers.Softmax | layers.LogSoftmax, x: Array) -> Array:
    scaled = x * descriptor.beta
    return scaled - scaled.max(descriptor.axis, keepdims=True)


@on_real_values
def softmax(descriptor: layers.Softmax, x: Array) -> Array:
    powers = np.exp(_below_peak(descriptor, x))
    return powers / powers.sum(descriptor.axis, keepdims=True)


@on_real_values
def log_softmax(descriptor: layers.LogSoftmax, x: Array) -> Array:
    x = _below_peak(descriptor, x)
    return x - np.log(np.exp(x).sum(descriptor.axis, keepdims=True))


FUNCTIONS = {
    "BatchNormalization": batch_normalization,
    "LayerNormalization": layer_normalization,
    "L2Normalization": l2_normalization,
    "Normalization": local_response,
    "Softmax": softmax,
    "LogSoftmax": log_softmax,
}
