"""Layers that have no kernel, in terms of layers that do."""

from dataclasses import replace

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.backend import Layer, derived_constant, rewrite

_PRODUCTS = {"BatchMatMul", "Convolution2d", "DepthwiseConvolution", "FullyConnected"}


def substitute(layer: Layer) -> list[Layer] | None:
    """Other layers that write the same outputs, or None. They may need substitutes in turn."""
    if layer.type == "Attention" and layer.output.dtype == np.float16:
        return _in_float32(layer)
    if layer.type not in _PRODUCTS:
        return rewrite(layer)
    x, weights, *bias = layer.inputs
    if x.dtype == np.float16:
        return _in_float32(layer)
    is_matrix_product = (
        layer.type == "FullyConnected" and not weights.is_constant and x.info.rank > 1
    )
    is_added = x.dtype == np.float32 and (is_matrix_product or not all(b.is_constant for b in bias))
    if bias and (is_added or (x.dtype.name, layer.type) == ("float64", "FullyConnected")):
        sums = replace(layer.output)
        addition = Layer(layer.name, layers.Addition(), (sums, *bias), layer.outputs)
        return [replace(layer, inputs=(x, weights), outputs=(sums,)), addition]
    if is_matrix_product and all(b.data is not None and not b.data.any() for b in bias):
        return [
            replace(layer, descriptor=layers.BatchMatMul(transpose_b=True), inputs=(x, weights))
        ]
    return None


def _in_float32(layer: Layer) -> list[Layer]:
    def widened(x: Tensor) -> Tensor:
        if x.dtype != np.float16:
            return x
        info = TensorInfo(x.shape, np.float32)
        if not x.is_constant:
            return Tensor(x.name, info)
        return derived_constant(
            lambda: np.array(x.data, np.float32), x, key="float32", info=info, name=x.name
        )

    def cast(source: Tensor, target: Tensor) -> Layer:
        return Layer(layer.name, layers.Cast(), (source,), (target,))

    inputs, output = tuple(map(widened, layer.inputs)), widened(layer.output)
    casts = [
        cast(x, wide)
        for x, wide in zip(layer.inputs, inputs)
        if wide is not x and not x.is_constant
    ]
    return [*casts, replace(layer, inputs=inputs, outputs=(output,)), cast(output, layer.output)]
