"""Folds batch normalization, and other constant scales and offsets, into the layer before.

A fold rounds differently: 81 weights of 1 / 81 sum to less than 1. So none is made where a step
function follows.
"""

from collections.abc import Container
from functools import partial

import numpy as np

from ... import layers
from ...backend.sharing import derived_constant
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array, Tensor, TensorInfo, constant
from .rewriter import Rewriter, apply_rules, only_for
from .steps import before_step_functions

# Layers that end in `weights * ... + bias`, and the axis of the weights that is the output channel.
_CHANNEL_AXES = {
    "Convolution2d": 0,
    "Convolution3d": 0,
    "DepthwiseConvolution": 2,
    "FullyConnected": 0,
    "LayerNormalization": 0,
    "TransposeConvolution2d": 0,
}
_LEAST_SCALE = 2.0**-64  # A smaller one could take ordinary weights below float32's range.


def fold_affine_layers(graph: Subgraph) -> Subgraph:
    only = only_for("Addition", "BatchNormalization", "Division", "Multiplication", "Subtraction")
    return apply_rules(graph, only(partial(_fold, before_step_functions(graph))))


def _fold(delicate: Container[Tensor], rewriter: Rewriter, layer: Layer) -> Tensor | None:
    variables = [x for x in layer.inputs if not x.is_constant]
    if len(variables) != 1 or variables[0].dtype != np.float32 or len(layer.outputs) != 1:
        return None
    if layer.output in delicate and layer.type == "BatchNormalization":
        return _as_defined(rewriter, layer)
    host = rewriter.sole_producer(variables[0], *_CHANNEL_AXES)
    if host is None or host.output.info != layer.output.info:
        return None
    if layer.output in delicate and host.type != "LayerNormalization":  # That is never exact.
        return None
    x, weights, *biases = host.inputs
    if not all(tensor.is_constant for tensor in (weights, *biases)):
        return None
    with np.errstate(all="ignore"):
        if (affine := _scale_and_offset(layer, variables[0])) is None:
            return None
        scale, offset = (np.broadcast_to(part, layer.output.shape[-1:]) for part in affine)
        offset = (offset + scale * sum(np.asarray(bias.data) for bias in biases)).astype(np.float32)
        if ((scale != 0) & (np.abs(scale) < _LEAST_SCALE)).any():
            return None
        if (scale != 1).any():
            weights = _scaled(weights, scale.astype(np.float32), _CHANNEL_AXES[host.type])
            if not _is_finite(weights):
                return None
    if not np.isfinite(offset).all():
        return None
    # The same values keep one identity, so that backends can share what they pack from them.
    key, info = ("bias", offset.tobytes()), TensorInfo(offset.shape)
    bias = derived_constant(lambda: offset, weights, key=key, info=info)
    return rewriter.add(host.descriptor, x, weights, bias, name=host.name)


def _scaled(weights: Tensor, scale: Array, axis: int) -> Tensor:
    factors, key = scale.reshape(-1, *[1] * (weights.info.rank - 1 - axis)), (axis, scale.tobytes())
    return derived_constant(lambda: weights.data * factors, weights, key=key, info=weights.info)


def _is_finite(weights: Tensor) -> bool:
    """A later program finds the answer without reading the weights."""
    info = TensorInfo((), bool)
    answer = derived_constant(
        lambda: np.array(np.isfinite(np.asarray(weights.data)).all()),
        weights,
        key="finite",
        info=info,
    )
    return bool(answer.data)


def _as_defined(rewriter: Rewriter, layer: Layer) -> Tensor | None:
    """A batch normalization with its division, which backends would fold into gamma."""
    x, mean, variance, gamma, beta = layer.inputs
    if variance.data is None:
        return None
    with np.errstate(invalid="ignore"):
        deviation = constant(np.sqrt(variance.data + layer.descriptor.epsilon))
    x = rewriter.add(layers.Division(), rewriter.add(layers.Subtraction(), x, mean), deviation)
    return rewriter.add(layers.Addition(), rewriter.add(layers.Multiplication(), x, gamma), beta)


def _scale_and_offset(layer: Layer, x: Tensor) -> tuple[Array, Array] | None:
    """If the layer is `x * scale + offset` along the last axis, those two."""
    constants = [tensor for tensor in layer.inputs if tensor is not x]
    if not constants or any(c.info.size not in (1, *c.shape[-1:]) for c in constants):
        return None
    values = [np.asarray(c.data).ravel() for c in constants]
    one, zero, leads = np.ones(1), np.zeros(1), layer.inputs[0] is x
    match layer.type:
        case "Addition":
            return one, values[0]
        case "Subtraction":
            return (one, -values[0]) if leads else (-one, values[0])
        case "Multiplication":
            return values[0], zero
        case "Division" if leads:
            return one / values[0], zero
        case "BatchNormalization" if leads:
            mean, variance, gamma, beta = values
            scale = gamma / np.sqrt(variance.astype(np.float64) + layer.descriptor.epsilon)
            return scale, beta - mean * scale
    return None
