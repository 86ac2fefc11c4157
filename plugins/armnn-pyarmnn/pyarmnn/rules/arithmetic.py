"""Elementwise layers, reductions and normalizations."""

import math

from armnn_core import LayerValidationException, Tensor, layers

from .. import descriptors, enums
from .site import Site, choose

_COMPARISONS = {
    enums.ComparisonOperation_Equal: layers.Equal,
    enums.ComparisonOperation_Greater: layers.Greater,
    enums.ComparisonOperation_GreaterOrEqual: layers.GreaterEqual,
    enums.ComparisonOperation_Less: layers.Less,
    enums.ComparisonOperation_LessOrEqual: layers.LessEqual,
    enums.ComparisonOperation_NotEqual: layers.NotEqual,
}
_UNARY_OPERATIONS = {
    enums.UnaryOperation_Abs: layers.Abs,
    enums.UnaryOperation_Exp: layers.Exp,
    enums.UnaryOperation_Sqrt: layers.Sqrt,
    enums.UnaryOperation_Rsqrt: layers.Rsqrt,
    enums.UnaryOperation_Neg: layers.Negate,
}
_EXTREMES = {enums.ArgMinMaxFunction_Min: "min", enums.ArgMinMaxFunction_Max: "max"}


def elementwise(layer: layers.Descriptor, site: Site, *operands: Tensor) -> Tensor:
    return site.compute(layer, *operands)


def comparison(d: descriptors.ComparisonDescriptor, site: Site, a: Tensor, b: Tensor) -> Tensor:
    return site.add(choose(_COMPARISONS, d.m_Operation, "m_Operation")(), a, b)


def unary(d: descriptors.ElementwiseUnaryDescriptor, site: Site, x: Tensor) -> Tensor:
    return site.compute(choose(_UNARY_OPERATIONS, d.m_Operation, "m_Operation")(), x)


def activation(d: descriptors.ActivationDescriptor, site: Site, x: Tensor) -> Tensor:
    if d.m_Function == enums.ActivationFunction_Linear:
        return _scale_and_shift(site, site.real(x), d.m_A, d.m_B)
    if d.m_Function == enums.ActivationFunction_TanH and (d.m_A, d.m_B) != (1, 1):
        inner = site.add(layers.Multiplication(), site.real(x), d.m_B)
        return site.add(layers.Multiplication(), site.add(layers.Activation("tanh"), inner), d.m_A)
    functions = {
        enums.ActivationFunction_Sigmoid: layers.Activation("sigmoid"),
        enums.ActivationFunction_TanH: layers.Activation("tanh"),
        enums.ActivationFunction_ReLu: layers.Activation("relu"),
        enums.ActivationFunction_BoundedReLu: layers.Activation("clamp", d.m_B, d.m_A),
        enums.ActivationFunction_SoftReLu: layers.Activation("softplus"),
        enums.ActivationFunction_LeakyReLu: layers.Activation("leaky_relu", d.m_A),
        enums.ActivationFunction_Abs: layers.Abs(),
        enums.ActivationFunction_Sqrt: layers.Sqrt(),
        enums.ActivationFunction_Square: layers.Square(),
    }
    return site.compute(choose(functions, d.m_Function, "m_Function"), x)


def arg_min_max(d: descriptors.ArgMinMaxDescriptor, site: Site, x: Tensor) -> Tensor:
    function = choose(_EXTREMES, d.m_Function, "m_Function")
    return site.add(layers.ArgMinMax(function, axis=d.m_Axis), x)


def mean(d: descriptors.MeanDescriptor, site: Site, x: Tensor) -> Tensor:
    axes = tuple(d.m_Axis or range(x.info.rank))
    return site.compute(layers.Mean(axes, keep_dims=d.m_KeepDims), x)


def softmax(d: descriptors.SoftmaxDescriptor, site: Site, x: Tensor) -> Tensor:
    return site.compute(layers.Softmax(axis=d.m_Axis, beta=d.m_Beta), x)


def log_softmax(d: descriptors.SoftmaxDescriptor, site: Site, x: Tensor) -> Tensor:
    return site.compute(layers.LogSoftmax(axis=d.m_Axis, beta=d.m_Beta), x)


def batch_normalization(
    d: descriptors.BatchNormalizationDescriptor,
    mean: Tensor,
    variance: Tensor,
    beta: Tensor,
    gamma: Tensor,
    site: Site,
    x: Tensor,
) -> Tensor:
    image = site.channels_last(x, d.m_DataLayout)
    layer = layers.BatchNormalization(epsilon=d.m_Eps)
    return site.in_layout(site.compute(layer, image, mean, variance, gamma, beta), d.m_DataLayout)


def instance_normalization(
    d: descriptors.InstanceNormalizationDescriptor, site: Site, x: Tensor
) -> Tensor:
    image = site.real(site.channels_last(x, d.m_DataLayout))
    average = layers.Mean((1, 2), keep_dims=True)
    centred = site.add(layers.Subtraction(), image, site.add(average, image))
    variance = site.add(average, site.add(layers.Square(), centred))
    factor = site.add(layers.Rsqrt(), site.add(layers.Addition(), variance, d.m_Eps))
    normalized = site.add(layers.Multiplication(), centred, factor)
    return site.in_layout(_scale_and_shift(site, normalized, d.m_Gamma, d.m_Beta), d.m_DataLayout)


def l2_normalization(d: descriptors.L2NormalizationDescriptor, site: Site, x: Tensor) -> Tensor:
    """Arm NN's epsilon bounds the sum of squares, and the core's bounds its root."""
    image = site.channels_last(site.reshape(x, (1,) * (4 - x.info.rank) + x.shape), d.m_DataLayout)
    result = site.compute(layers.L2Normalization(epsilon=math.sqrt(d.m_Eps)), image)
    return site.reshape(site.in_layout(result, d.m_DataLayout), x.shape)


def normalization(d: descriptors.NormalizationDescriptor, site: Site, x: Tensor) -> Tensor:
    if d.m_NormMethodType != enums.NormalizationAlgorithmMethod_LocalBrightness:
        raise LayerValidationException("only the method LocalBrightness is supported")
    image = site.channels_last(x, d.m_DataLayout)
    radius = d.m_NormSize // 2
    size = 2 * radius + 1
    if d.m_NormChannelType == enums.NormalizationAlgorithmChannel_Across:
        layer = layers.Normalization(size, alpha=d.m_Alpha, beta=d.m_Beta, bias=d.m_K)
        return site.in_layout(site.compute(layer, image), d.m_DataLayout)
    image, border = site.real(image), ((radius, radius),) * 2
    window = layers.Pooling2d("average", (size, size), padding=border, counted_padding=border)
    mean_square = site.add(window, site.add(layers.Square(), image))
    base = _scale_and_shift(site, mean_square, d.m_Alpha * size * size, d.m_K)
    result = site.add(layers.Multiplication(), image, site.add(layers.Power(), base, -d.m_Beta))
    return site.in_layout(result, d.m_DataLayout)


def _scale_and_shift(site: Site, x: Tensor, scale: float, shift: float) -> Tensor:
    return site.add(layers.Addition(), site.add(layers.Multiplication(), x, scale), shift)
