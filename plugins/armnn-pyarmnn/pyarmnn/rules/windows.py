"""Convolutions, matrix products, pooling and resizing."""

import numpy as np

from armnn_core import LayerValidationException, Tensor, layers

from .. import descriptors, enums
from .site import Site, choose

_POOLING = {
    enums.PoolingAlgorithm_Max: "max",
    enums.PoolingAlgorithm_Average: "average",
    enums.PoolingAlgorithm_L2: "l2",
}


def convolution(
    d: descriptors.Convolution2dDescriptor,
    weights: Tensor,
    bias: Tensor | None,
    site: Site,
    x: Tensor,
) -> Tensor:
    """The weights are [O, I, H, W] or [O, H, W, I], by the layout."""
    dilations = (d.m_DilationY, d.m_DilationX)
    layer = layers.Convolution2d(strides=_strides(d), dilations=dilations, padding=_padding(d))
    image, filters = (site.channels_last(t, d.m_DataLayout) for t in (x, weights))
    result = site.compute(layer, image, filters, *_bias(d.m_BiasEnabled, bias))
    return site.in_layout(result, d.m_DataLayout)


def depthwise_convolution(
    d: descriptors.DepthwiseConvolution2dDescriptor,
    weights: Tensor,
    bias: Tensor | None,
    site: Site,
    x: Tensor,
) -> Tensor:
    """The weights are [M, I, H, W] in both layouts."""
    image, taps = site.channels_last(x, d.m_DataLayout), site.permute(weights, (2, 3, 1, 0))
    if taps.shape[2] != image.shape[3]:
        raise LayerValidationException(
            f"weights must be [multiplier, {image.shape[3]}, height, width], not {weights.shape}"
        )
    filters = site.constant(np.asarray(taps.data).reshape(*taps.shape[:2], -1), weights)
    layer = layers.DepthwiseConvolution(
        strides=_strides(d), dilations=(d.m_DilationY, d.m_DilationX), padding=_padding(d)
    )
    result = site.compute(layer, image, filters, *_bias(d.m_BiasEnabled, bias))
    return site.in_layout(result, d.m_DataLayout)


def transpose_convolution(
    d: descriptors.TransposeConvolution2dDescriptor,
    weights: Tensor,
    bias: Tensor | None,
    site: Site,
    x: Tensor,
) -> Tensor:
    image, filters = (site.channels_last(t, d.m_DataLayout) for t in (x, weights))
    crops = _padding(d)
    if d.m_OutputShapeEnabled:
        wanted = (
            d.m_OutputShape[1:3] if d.m_DataLayout == enums.DataLayout_NHWC else d.m_OutputShape[2:]
        )
        axes = zip(image.shape[1:3], filters.shape[1:3], _strides(d), crops, wanted)
        crops = tuple(
            (before, (size - 1) * stride + taps - before - kept)
            for size, taps, stride, (before, _), kept in axes
        )
    layer = layers.TransposeConvolution2d(strides=_strides(d), crops=crops)
    result = site.compute(layer, image, filters, *_bias(d.m_BiasEnabled, bias))
    return site.in_layout(result, d.m_DataLayout)


def fully_connected(
    d: descriptors.FullyConnectedDescriptor,
    weights: Tensor,
    bias: Tensor | None,
    site: Site,
    x: Tensor,
) -> Tensor:
    """The weights are [inputs, outputs], unless they are transposed."""
    matrix = weights if d.m_TransposeWeightMatrix else site.permute(weights, (1, 0))
    rows = site.reshape(x, (x.shape[0], -1))
    return site.compute(layers.FullyConnected(), rows, matrix, *_bias(d.m_BiasEnabled, bias))


def pooling(d: descriptors.Pooling2dDescriptor, site: Site, x: Tensor) -> Tensor:
    """Strides of 0 ask for one window."""
    function = choose(_POOLING, d.m_PoolType, "m_PoolType")
    image = site.channels_last(x, d.m_DataLayout)
    window, strides, padding = (d.m_PoolHeight, d.m_PoolWidth), _strides(d), _padding(d)
    if any(max(pair) >= size for pair, size in zip(padding, window)):
        raise LayerValidationException(f"padding {padding} must be less than the window {window}")
    counted = padding if d.m_PaddingMethod == enums.PaddingMethod_IgnoreValue else ((0, 0),) * 2
    if strides == (0, 0):
        strides = tuple(size + sum(pair) for size, pair in zip(image.shape[1:3], padding))
    elif d.m_OutputShapeRounding == enums.OutputShapeRounding_Ceiling and all(strides):
        padding = tuple(map(_rounded_up, image.shape[1:3], window, strides, padding))
    layer = layers.Pooling2d(
        function, window, strides=strides, padding=padding, counted_padding=counted
    )
    add = site.add if function == "max" else site.compute
    return site.in_layout(add(layer, image), d.m_DataLayout)


def resize(d: descriptors.ResizeDescriptor, site: Site, x: Tensor) -> Tensor:
    image, size = site.channels_last(x, d.m_DataLayout), (d.m_TargetHeight, d.m_TargetWidth)
    if d.m_Method == enums.ResizeMethod_Bilinear:
        layer = layers.ResizeBilinear(
            size, align_corners=d.m_AlignCorners, half_pixel_centers=d.m_HalfPixelCenters
        )
        return site.in_layout(site.add(layer, image), d.m_DataLayout)
    if min(size) < 1:
        raise LayerValidationException(f"the target size is {size}")
    for axis, target in enumerate(size, 1):
        source, trim = image.shape[axis], int(d.m_AlignCorners and target > 1)
        step = np.float32(source - trim) / np.float32(target - trim)
        centres = (np.arange(target, dtype=np.float32) + 0.5 * d.m_HalfPixelCenters) * step
        nearest = (centres + 0.5 * d.m_AlignCorners).astype(np.int32).clip(0, source - 1)
        image = site.add(layers.Gather(axis=axis), image, nearest)
    return site.in_layout(image, d.m_DataLayout)


def _strides(d: descriptors.Window) -> tuple[int, ...]:
    return d.m_StrideY, d.m_StrideX


def _padding(d: descriptors.Window) -> tuple[tuple[int, int], ...]:
    return (d.m_PadTop, d.m_PadBottom), (d.m_PadLeft, d.m_PadRight)


def _bias(enabled: bool, bias: Tensor | None) -> list[Tensor]:
    if enabled and bias is None:
        raise LayerValidationException("m_BiasEnabled is set, but there are no biases")
    return [bias] if enabled and bias else []


def _rounded_up(size: int, window: int, stride: int, padding: tuple[int, int]) -> tuple[int, int]:
    """Padding that makes room for a last, partial window, if that starts inside the image."""
    before, after = padding
    last_start = -(-(before + size + after - window) // stride) * stride
    return padding if last_start >= before + size else (before, last_start + window - before - size)
