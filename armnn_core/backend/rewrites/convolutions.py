"""Transposed and 3-D convolutions as one Convolution2d with the same sums, so the same bits."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ... import layers
from ...graph.builder import Builder
from ...graph.sizes import maximum, minimum
from ...graph.subgraph import Layer
from ...graph.tensor import Array, Quantization, Tensor, TensorInfo, constant
from ..sharing import derived_constant
from .budget import element_budget

# Spreading a kernel out multiplies its size; past this, a backend had better decline.
_MAX_SPREAD_ELEMENTS = 2**26


def convolution3d(builder: Builder, layer: Layer) -> Tensor | None:
    """The slices under each depth tap are joined along the channels; depth joins the batch."""
    (x, weights, *bias), output, descriptor = layer.inputs, layer.output, layer.descriptor
    if not weights.is_constant:
        return None
    within_slices = weights.shape[2:4], descriptor.strides[1:], descriptor.padding[1:]
    if within_slices == ((1, 1), (1, 1), ((0, 0), (0, 0))):
        return _along_depth(builder, layer)
    x = builder.add(layers.Pad(((0, 0), descriptor.padding[0], (0, 0), (0, 0), (0, 0))), x)
    shape, strides = (*output.shape[:2], *x.shape[2:]), (1, descriptor.strides[0], 1, 1, 1)
    slices = [
        builder.add(
            layers.StridedSlice((0, tap * descriptor.dilations[0], 0, 0, 0), shape, strides), x
        )
        for tap in range(weights.shape[1])
    ]
    x = builder.add(layers.Merger(), *slices)
    x = builder.add(layers.Reshape((-1, *x.shape[2:])), x)
    flat = (weights.shape[0], *weights.shape[2:4], weights.shape[1] * weights.shape[4])
    joined = derived_constant(
        lambda: np.moveaxis(np.asarray(weights.data), 1, 3).reshape(flat),
        weights,
        key="depth as channels",
        info=weights.info.with_shape(flat),
    )
    planar = layers.Convolution2d(
        float16_sums=descriptor.float16_sums,
        strides=descriptor.strides[1:],
        dilations=descriptor.dilations[1:],
        padding=descriptor.padding[1:],
    )
    operands = x, joined, *bias
    x = builder.add(planar, *operands, dtype=output.dtype, quantization=output.quantization)
    return builder.add(layers.Reshape(output.shape), x)


def _along_depth(builder: Builder, layer: Layer) -> Tensor:
    """Each slice is one row of an image, so nothing is copied."""
    (x, weights, *bias), output, descriptor = layer.inputs, layer.output, layer.descriptor
    x = builder.add(layers.Reshape((*x.shape[:2], x.shape[2] * x.shape[3], x.shape[4])), x)
    info = weights.info.with_shape(flat := (*weights.shape[:3], weights.shape[4]))
    column = derived_constant(
        lambda: np.asarray(weights.data).reshape(flat), weights, key="depth as height", info=info
    )
    planar = layers.Convolution2d(
        float16_sums=descriptor.float16_sums,
        strides=descriptor.strides[:2],
        dilations=descriptor.dilations[:2],
        padding=descriptor.padding[:2],
    )
    x = builder.add(planar, x, column, *bias, dtype=output.dtype, quantization=output.quantization)
    return builder.add(layers.Reshape(output.shape), x)


def transpose_convolution(builder: Builder, layer: Layer) -> Tensor | None:
    """One convolution computes all sub-pixel phases as channels, which are then interleaved."""
    (x, weights, *bias), output, descriptor = layer.inputs, layer.output, layer.descriptor
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(weights.shape[1:3], descriptor.dilations)]
    # A single pixel takes no stride, so it needs no more phases than the kernel has taps.
    axes = zip(x.shape[1:3], descriptor.strides, spans)
    strides = tuple(stride if size != 1 else min(stride, span) for size, stride, span in axes)
    descriptor, groups = replace(descriptor, strides=strides), descriptor.groups
    taps = [-(-span // stride) for span, stride in zip(spans, strides)]
    spread = weights.shape[0] * weights.shape[3] * math.prod((*taps, *strides))
    affordable = min(_MAX_SPREAD_ELEMENTS, element_budget(layer))
    if any(not tensor.is_constant for tensor in (weights, *bias)) or spread > affordable:
        return None

    # The convolution covers whole cells of `strides` pixels, from the first that is needed.
    padding, begin = [], []
    for axis, (before, _) in enumerate(descriptor.crops):
        first = minimum(before // strides[axis], taps[axis] - 1)
        stop = -(-(before + output.shape[1 + axis]) // strides[axis])
        padding.append((taps[axis] - 1 - first, maximum(stop - x.shape[1 + axis], 0)))
        begin.append(before - first * strides[axis])

    # Output channels are ordered [group, row phase, column phase, channel in the group].
    by_group = np.arange(weights.shape[0]).reshape(groups, 1, -1)
    channels = np.repeat(by_group, math.prod(strides), axis=1).ravel()
    key = ("sub-pixel", replace(descriptor, crops=()), weights.quantization)
    shape = (len(channels), *taps, weights.shape[3])
    info = TensorInfo(shape, weights.dtype, _of_channels(weights.quantization, channels))
    spread_out = partial(_phase_kernels, descriptor, weights, taps)
    operands = [x, derived_constant(spread_out, weights, key=key, info=info)]
    operands += [constant(np.asarray(tensor.data)[channels]) for tensor in bias]
    phases = layers.Convolution2d(
        padding=tuple(padding), groups=groups, float16_sums=descriptor.float16_sums
    )
    x = builder.add(phases, *operands, dtype=output.dtype, quantization=output.quantization)

    batch, rows, columns, _ = x.shape
    if groups > 1 or strides[0] > 1:  # Else the phases already lie in order.
        x = builder.add(layers.Reshape((batch, rows, columns, groups, *strides, -1)), x)
        x = builder.add(layers.Permute((0, 1, 4, 2, 5, 3, 6)), x)
    x = builder.add(layers.Reshape((batch, rows * strides[0], columns * strides[1], -1)), x)
    return builder.add(layers.StridedSlice((0, *begin, 0), output.shape, (1, 1, 1, 1)), x)


def _phase_kernels(
    descriptor: layers.TransposeConvolution2d, weights: Tensor, taps: list[int]
) -> Array:
    (outputs, height, width, depth), (down, across) = weights.shape, descriptor.strides
    spread = np.empty((outputs, taps[0] * down, taps[1] * across, depth), weights.dtype)
    zero_points = weights.quantization.zero_points if weights.quantization else (0,)
    spread[...] = np.reshape(zero_points, (-1, 1, 1, 1))
    gaps = descriptor.dilations
    spread[:, : height * gaps[0] : gaps[0], : width * gaps[1] : gaps[1]] = weights.data
    split = spread.reshape(descriptor.groups, -1, taps[0], down, taps[1], across, depth)
    flipped = split[:, :, ::-1, :, ::-1].transpose(0, 3, 5, 1, 2, 4, 6)
    return flipped.reshape(-1, *taps, depth)


def _of_channels(quantization: Quantization | None, channels: Array) -> Quantization | None:
    if quantization is None or quantization.axis is None:
        return quantization
    scales, zero_points = np.array(quantization.scales), np.array(quantization.zero_points)
    return Quantization(scales[channels], zero_points[channels], axis=0)
