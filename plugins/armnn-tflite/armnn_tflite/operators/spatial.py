"""Pooling, resizing and normalization."""

from functools import partial

import numpy as np

from armnn_core import Quantization, layers
from armnn_core.compiler.parsing import Value
from armnn_core.formulas.indices import nearest

from ..conversions import relabel
from ..node import Node, Rule, require
from .products import padding_of, strides_of


def _image(node: Node) -> Value:
    """The input of an operator that interpolates, for which plain pixels are steps of 1."""
    x = node.ranked(0, 4)
    return relabel(x, x.info.quantization or Quantization(1)) if x.dtype.kind in "iu" else x


def pool(function: str, node: Node) -> Value:
    size = node.options.filter_height, node.options.filter_width
    descriptor = layers.Pooling2d(
        function, size, strides=strides_of(node), padding=padding_of(node)
    )
    pooled = node.add(descriptor, _image(node))
    return node.activate(relabel(pooled, node.result.quantization))


def resize_bilinear(node: Node) -> Value:
    descriptor = layers.ResizeBilinear(
        node.sizes(1, "size", 2),
        align_corners=bool(node.options.align_corners),
        half_pixel_centers=bool(node.options.half_pixel_centers),
    )
    return node.add(descriptor, _image(node))


def resize_nearest_neighbor(node: Node) -> Value:
    x, size = node.ranked(0, 4), node.sizes(1, "size", 2)
    for count in *size, *x.shape[1:3]:
        require(count > 0, f"it cannot resize {x.shape} to {size}")
    node.check_size((x.shape[0], *size, x.shape[3]), x.dtype)
    convention = bool(node.options.align_corners), bool(node.options.half_pixel_centers)
    for axis in 2, 1:
        source, target = x.shape[axis], size[axis - 1]
        if source != target or all(convention):
            indices = node.table(
                nearest, source, target, *convention, shape=(target,), dtype=np.int32
            )
            x = x.take(indices, axis)
    return x


def local_response_normalization(node: Node) -> Value:
    options = node.options
    descriptor = layers.Normalization(
        2 * options.radius + 1, alpha=options.alpha, beta=options.beta, bias=options.bias
    )
    return node.produce(descriptor, node.input())


def softmax(node: Node) -> Value:
    return node.produce(layers.Softmax(beta=node.options.beta), node.input())


def l2_normalization(node: Node) -> Value:
    return node.activate(node.produce(layers.L2Normalization(), node.input()))


RULES: dict[str, Rule] = {
    "AVERAGE_POOL_2D": partial(pool, "average"),
    "L2_NORMALIZATION": l2_normalization,
    "L2_POOL_2D": partial(pool, "l2"),
    "LOCAL_RESPONSE_NORMALIZATION": local_response_normalization,
    "LOG_SOFTMAX": lambda node: node.produce(layers.LogSoftmax(), node.input()),
    "MAX_POOL_2D": partial(pool, "max"),
    "RESIZE_BILINEAR": resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": resize_nearest_neighbor,
    "SOFTMAX": softmax,
}
