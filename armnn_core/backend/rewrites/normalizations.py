"""Normalizations as reductions and elementwise layers."""

from dataclasses import replace

import numpy as np

from ... import layers
from ...graph.builder import Builder
from ...graph.sizes import maximum
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor
from .real import from_real, to_real

_SHORT_REACH = 64


def batch_normalization(builder: Builder, layer: Layer) -> Tensor:
    x, mean, variance, gamma, beta = (to_real(builder, tensor) for tensor in layer.inputs)
    if (spread := variance.data) is not None and (gain := gamma.data) is not None:
        with np.errstate(all="ignore"):
            scale = builder.constant(gain / np.sqrt(spread + layer.descriptor.epsilon))
    else:
        scale = _scaled_by_deviation(builder, gamma, variance, layer.descriptor.epsilon)
    x = builder.add(layers.Multiplication(), builder.add(layers.Subtraction(), x, mean), scale)
    return from_real(builder, builder.add(layers.Addition(), x, beta), layer.output.info)


def layer_normalization(builder: Builder, layer: Layer) -> Tensor:
    x, gamma, beta = (to_real(builder, tensor) for tensor in layer.inputs)
    x = builder.add(
        layers.Multiplication(), standardize(builder, x, layer.descriptor.epsilon), gamma
    )
    return from_real(builder, builder.add(layers.Addition(), x, beta), layer.output.info)


def standardize(builder: Builder, x: Tensor, epsilon: float) -> Tensor:
    """`x` with mean 0 and variance 1 along its last axis."""
    mean = layers.Mean((-1,), keep_dims=True)
    centred = builder.add(layers.Subtraction(), x, builder.add(mean, x))
    variance = builder.add(mean, builder.add(layers.Square(), centred))
    return _scaled_by_deviation(builder, centred, variance, epsilon)


def _scaled_by_deviation(builder: Builder, x: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    inverse = builder.add(layers.Rsqrt(), builder.add(layers.Addition(), variance, epsilon))
    return builder.add(layers.Multiplication(), x, inverse)


def l2_normalization(builder: Builder, layer: Layer) -> Tensor:
    x = to_real(builder, layer.inputs[0])
    energy = builder.add(
        layers.Reduce("sum", (-1,), keep_dims=True), builder.add(layers.Square(), x)
    )
    norm = builder.add(
        layers.Maximum(), builder.add(layers.Sqrt(), energy), layer.descriptor.epsilon
    )
    return from_real(builder, builder.add(layers.Division(), x, norm), layer.output.info)


def local_response(builder: Builder, layer: Layer) -> Tensor:
    """The sum over neighbours is an average pooling whose rows are the channels."""
    x, descriptor = to_real(builder, layer.inputs[0]), layer.descriptor
    sides = (descriptor.size - 1) // 2, descriptor.size // 2
    # A window that reaches beyond all channels adds nothing, so a huge one is cut to fit.
    before, after = (side if side < _SHORT_REACH else min(side, x.shape[-1] - 1) for side in sides)
    padding, size = ((before, after), (0, 0)), before + 1 + after
    window = layers.Pooling2d("average", (size, 1), padding=padding, counted_padding=padding)
    length = maximum(x.shape[-1], 1)  # A window must fit, even if there are no channels.
    rows = builder.add(
        layers.Reshape((x.info.size // length, length, 1, 1)), builder.add(layers.Square(), x)
    )
    energy = builder.add(layers.Reshape(x.shape), builder.add(window, rows))
    energy = builder.add(layers.Multiplication(), energy, descriptor.alpha * size)
    energy = builder.add(layers.Addition(), energy, descriptor.bias)
    divisor = builder.add(layers.Power(), energy, descriptor.beta)
    return from_real(builder, builder.add(layers.Division(), x, divisor), layer.output.info)


def softmax(builder: Builder, layer: Layer) -> Tensor:
    """Along another axis than the last, a Softmax between permutes; else its definition."""
    x, descriptor, output = layer.inputs[0], layer.descriptor, layer.output
    last = x.info.rank - 1
    if descriptor.axis != last:
        order = list(range(last + 1))
        order[descriptor.axis], order[last] = last, descriptor.axis
        x = builder.add(layers.Permute(tuple(order)), x)
        along_last = replace(descriptor, axis=last)
        x = builder.add(along_last, x, dtype=output.dtype, quantization=output.quantization)
        return builder.add(layers.Permute(tuple(order)), x)
    x = builder.add(layers.Multiplication(), to_real(builder, x), descriptor.beta)
    peak = builder.add(layers.Reduce("max", (last,), keep_dims=True), x)
    x = builder.add(layers.Subtraction(), x, peak)
    powers = builder.add(layers.Exp(), x)
    total = builder.add(layers.Reduce("sum", (last,), keep_dims=True), powers)
    if layer.type == "Softmax":
        return from_real(builder, builder.add(layers.Division(), powers, total), output.info)
    x = builder.add(layers.Subtraction(), x, builder.add(layers.Log(), total))
    return from_real(builder, x, output.info)


def l2_pooling(builder: Builder, layer: Layer) -> Tensor | None:
    if layer.descriptor.function != "l2":
        return None
    squares = builder.add(layers.Square(), to_real(builder, layer.inputs[0]))
    means = builder.add(replace(layer.descriptor, function="average"), squares)
    return from_real(builder, builder.add(layers.Sqrt(), means), layer.output.info)
