"""What all layers that sum products share: their numbers and their limits."""

import math

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer, sizes
from armnn_neon.lowering import float16


def refusal(layer: Layer) -> str | None:
    """Why a convolution or fully connected layer has no kernel."""
    x, weights, *bias = layer.inputs
    may_vary = layer.type != "FullyConnected" and not x.quantization
    if not all(tensor.is_constant for tensor in (bias if may_vary else layer.inputs[1:])):
        return "its weights and bias must be constants"
    if sizes.is_open(*weights.shape):
        return "the shape of its weights must be fixed"
    if layer.inputs[2:] and layer.inputs[2].dtype == np.int64 and magnitude(bias_of(layer)) > 2**52:
        return "its bias is beyond 2**52"
    if layer.type != "FullyConnected" and _is_mostly_padding(layer):
        return "its padding is far larger than its tensors"
    return type_refusal(layer)


def _is_mostly_padding(layer: Layer) -> bool:
    """Whether the padded rows that tasks stage could take unreasonable memory."""
    x, padding = layer.inputs[0], layer.descriptor.padding
    padded = sizes.typical(math.prod(n + sum(pair) for n, pair in zip(x.shape[1:3], padding)))
    pixels = sizes.typical(math.prod(x.shape[1:3]) + math.prod(layer.output.shape[1:3]))
    return padded > 16 * pixels and padded * sizes.typical(x.shape[3]) > 2**24


def type_refusal(layer: Layer) -> str | None:
    """Why the operands of a product have no kernel."""
    x, weights = layer.inputs[:2]
    if x.quantization is None and x.dtype != np.float32 and not float16.is_summed(layer):
        return f"it multiplies float16, float32 and quantized tensors, not {x.dtype}"
    if x.quantization and weights.dtype.itemsize > 1:
        return "the second operand of a quantized product must have 8 bits"
    if layer.output.info.size != 0 and 0 in (x.info.size, weights.info.size):
        return "an operand is empty"
    return None


def zero_point(tensor: Tensor) -> int:
    """The stored value of a real zero."""
    return tensor.quantization.zero_point if tensor.quantization else 0


def magnitude(values: Array) -> float:
    """The greatest absolute value."""
    return max(-float(values.min(initial=0)), float(values.max(initial=0)))


def centred(weights: Tensor, channel_axis: int) -> Array:
    """Constant weights with the output channels first. Integers are int16, less the zero point."""
    assert weights.data is not None
    values = np.moveaxis(weights.data, channel_axis, 0)
    if weights.quantization is None:
        return values
    zero_points = np.array(weights.quantization.zero_points, np.int16)
    return values.astype(np.int16) - zero_points.reshape(-1, *[1] * (values.ndim - 1))


def bias_of(layer: Layer) -> Array:
    """The bias, or zeros, as int64 or in the dtype of a float input."""
    dtype = np.int64 if layer.inputs[0].quantization else layer.inputs[0].dtype
    if len(layer.inputs) < 3:
        return np.zeros(layer.output.shape[-1], dtype)
    return np.asarray(layer.inputs[2].data, dtype)


def largest_sums(layer: Layer, weights: Array) -> Array:
    """A bound on each channel's partial sums in a quantized layer, from `centred` weights."""
    limits = np.iinfo(layer.inputs[0].dtype)
    largest_input = max(-limits.min, limits.max) + abs(zero_point(layer.inputs[0]))
    totals = np.abs(weights).reshape(len(weights), -1).sum(axis=1, dtype=np.int64)
    return np.asarray(totals * largest_input + np.abs(bias_of(layer)))
