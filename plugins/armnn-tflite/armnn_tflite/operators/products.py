"""Convolutions and matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_core import Quantization, TensorInfo, layers
from armnn_core.compiler.parsing import (
    SAME,
    Padding,
    Shape,
    Value,
    equal,
    is_open,
    require_integers,
    same_padding,
)

from .. import schema
from ..blocks import Blocks, blocks_of
from ..conversions import convert, real, relabel, signed, stored
from ..node import Node, Rule, require, require_shape
from ..tensors import LEAST_SCALE
from .movement import spread


def padding_of(node: Node, axes: int = 2) -> Padding:
    padding = node.options.padding
    require(padding in (schema.Padding.SAME, schema.Padding.VALID), f"padding {padding} is unknown")
    return SAME if padding == schema.Padding.SAME else ((0, 0),) * axes


def strides_of(node: Node, axes: str = "hw") -> Shape:
    return tuple(getattr(node.options, f"stride_{axis}") for axis in axes)


def _dilations_of(node: Node, axes: str = "hw") -> Shape:
    return tuple(getattr(node.options, f"dilation_{axis}_factor") for axis in axes)


def _weights(node: Node, x: Value, rank: int) -> Value:
    """Input 1. Beside a float input, it is dequantized: that is "dynamic range"."""
    weights = node.ranked(1, rank)
    if x.dtype.kind == "f" and weights.dtype != x.dtype:
        return stored(real(signed(weights)), x.dtype)
    return weights


def product(
    node: Node, descriptor: layers.Descriptor, x: Value, weights: Value, bias: Sequence[Value]
) -> Value:
    """Add the layer, with its optional bias, and the fused activation."""
    result = node.result
    bias = [values.flatten() for values in bias]
    if x.dtype.kind == "f":
        bias = [convert(values, x.info) for values in bias]
    elif x.info.quantization and weights.info.quantization and not _is_native(x.info, result):
        scales = x.info.quantization.scale * np.array(weights.info.quantization.scales)
        scales = np.maximum(scales, LEAST_SCALE)
        bias = [relabel(values, Quantization(scales, axis=0)) for values in bias]
        return node.activate(convert(node.add(descriptor, *map(real, (x, weights, *bias))), result))
    return node.activate(node.produce(descriptor, x, weights, *bias))


def _is_native(x: TensorInfo, result: TensorInfo) -> bool:
    """Whether a quantized layer can give this result: one as wide as its input, or its sums."""
    return result.dtype.itemsize == x.dtype.itemsize or result.dtype == np.int32


def _groups(node: Node, x: Value, weights: Value) -> int:
    """Where the number of channels is open, the file's own shapes tell."""
    channels, each = x.shape[3], weights.shape[3]
    if is_open(channels, each):
        channels, each = (math.prod(node.declared(position).shape[3:]) for position in (0, 1))
    return max(channels // max(each, 1), 1)


def conv_2d(node: Node) -> Value:
    x = node.ranked(0, 4)
    weights = _weights(node, x, 4)
    descriptor = layers.Convolution2d(
        strides=strides_of(node),
        dilations=_dilations_of(node),
        padding=padding_of(node),
        groups=_groups(node, x, weights),
    )
    return product(node, descriptor, x, weights, node.optional(2))


def depthwise_conv_2d(node: Node) -> Value:
    """The depth multiplier follows from the shapes; the option is unreliable."""
    x = node.ranked(0, 4)
    weights = _weights(node, x, 4)
    quantization = weights.info.quantization
    if quantization and quantization.axis is not None:
        require(quantization.axis == 3, "its weights are not quantized along their last axis")
        quantization = Quantization(quantization.scales, quantization.zero_points, axis=2)
    require(
        equal(weights.shape[0], 1), f"weights {weights.shape} must start with an axis of size 1"
    )
    info = TensorInfo(weights.shape[1:], weights.dtype, quantization)
    descriptor = layers.DepthwiseConvolution(
        strides=strides_of(node), dilations=_dilations_of(node), padding=padding_of(node)
    )
    return product(node, descriptor, x, weights.apply(layers.Bitcast(info)), node.optional(2))


def _permuted_weights(weights: Value, *order: int) -> Value:
    quantization = weights.info.quantization
    if quantization and quantization.axis is not None:
        axis = order.index(quantization.axis)
        quantization = Quantization(quantization.scales, quantization.zero_points, axis=axis)
    return relabel(stored(weights).permute(*order), quantization)


def conv_3d(node: Node) -> Value:
    """The file's weights are [KD, KH, KW, C, O]."""
    x = node.ranked(0, 5)
    weights = _permuted_weights(_weights(node, x, 5), 4, 0, 1, 2, 3)
    descriptor = layers.Convolution3d(
        strides=strides_of(node, "dhw"),
        dilations=_dilations_of(node, "dhw"),
        padding=padding_of(node, 3),
    )
    return product(node, descriptor, x, weights, node.optional(2))


def transposed_crops(
    x: Value, sizes: Shape, kernel: Shape, strides: Shape, dilations: Shape, padding: Padding
) -> Padding:
    """What to cut from the full result, to undo a convolution of an image of `sizes`."""
    require_integers("the output's size", sizes, len(kernel), 1)
    padding = padding or same_padding(sizes, kernel, strides, dilations)
    axes = zip(x.shape[1:-1], sizes, kernel, strides, dilations, padding)
    return tuple(
        (before, (count - 1) * stride + (taps - 1) * dilation + 1 - before - size)
        for count, size, taps, stride, dilation, (before, _) in axes
    )


def transpose_conv(node: Node) -> Value:
    x = node.ranked(2, 4)
    weights, strides = _weights(node, x, 4), strides_of(node)
    sizes = node.sizes(0, "output shape", 4, least=-1)[1:3]
    crops = transposed_crops(x, sizes, weights.shape[1:3], strides, (1, 1), padding_of(node))
    descriptor = layers.TransposeConvolution2d(strides=strides, crops=crops)
    return product(node, descriptor, x, weights, node.optional(3))


def conv_3d_transpose(node: Node) -> Value:
    """A convolution of the spread input with mirrored weights, which are [KD, KH, KW, O, C]."""
    x = node.ranked(2, 5)
    weights = _weights(node, x, 5)
    kernel, strides, dilations = (
        weights.shape[:3],
        strides_of(node, "dhw"),
        _dilations_of(node, "dhw"),
    )
    sizes = node.sizes(0, "output shape", 5, least=-1)[1:4]
    crops = transposed_crops(x, sizes, kernel, strides, dilations, padding_of(node, 3))
    padding = tuple(
        ((taps - 1) * dilation - before, (taps - 1) * dilation - after)
        for taps, dilation, (before, after) in zip(kernel, dilations, crops)
    )
    mirrored = weights.sliced(*[slice(None, None, -1)] * 3).permute(3, 0, 1, 2, 4)
    descriptor = layers.Convolution3d(dilations=dilations, padding=padding)
    return product(node, descriptor, spread(x, (1, *strides, 1)), mirrored, node.optional(3))


def fully_connected(node: Node) -> Value:
    require(not node.options.weights_format, "shuffled weights are not supported")
    x = node.input()
    weights, blocks = node.ranked(1, 2), blocks_of(node, 1) if x.dtype == np.float32 else None
    if not node.options.keep_num_dims:
        depth = weights.shape[1]
        require(
            depth != 0 and equal(x.size % depth, 0),
            f"weights {weights.shape} do not fit input {x.shape}",
        )
        x = x.reshape(x.size // depth, depth)
    if blocks:
        return _block_product(node, x, blocks, node.optional(2))
    return product(node, layers.FullyConnected(), x, _weights(node, x, 2), node.optional(2))


def _block_product(node: Node, x: Value, blocks: Blocks, bias: Sequence[Value]) -> Value:
    """LiteRT rounds the activations to 8 bits too."""
    require_shape(x.shape[-1:], [blocks.depth], f"its weights do not fit input {x.shape}")
    x = x.reshape(*x.shape[:-1], blocks.depth)
    bias = [convert(values.flatten(), x.info) for values in bias]
    descriptor = layers.BlockFullyConnected(blocks.bits, may_round=True)
    return node.activate(node.produce(descriptor, x, *blocks.operands, *bias))


def batch_matmul(node: Node) -> Value:
    a = node.input()
    if node.options.adj_x:
        require(a.rank >= 2, f"it takes matrices, not shape {a.shape}")
        a = a.move_axis(-1, -2)
    transposed = not node.options.adj_y
    if a.dtype == np.float32 and (blocks := blocks_of(node, 1, transposed=transposed)):
        return _block_product(node, a, blocks, [])
    b = _weights(node, a, node.input(1).rank)
    return product(node, layers.BatchMatMul(transpose_b=bool(node.options.adj_y)), a, b, [])


RULES: dict[str, Rule] = {
    "BATCH_MATMUL": batch_matmul,
    "CONV_2D": conv_2d,
    "CONV_3D": conv_3d,
    "CONV_3D_TRANSPOSE": conv_3d_transpose,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "FULLY_CONNECTED": fully_connected,
    "TRANSPOSE_CONV": transpose_conv,
}
