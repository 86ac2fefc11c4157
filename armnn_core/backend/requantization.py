"""The constants of integer arithmetic, computed once on the host so that all backends agree."""

import math

import numpy as np

from ..graph.sizes import is_open
from ..graph.subgraph import Layer
from ..graph.tensor import Array, Tensor
from ..layers import Activation


def _scales(tensor: Tensor) -> Array:
    return np.array(tensor.quantization.scales if tensor.quantization else [1], np.float32)


def product_scales(layer: Layer) -> Array:
    """float32 [output channels]: what a quantized convolution or matrix product scales its sums by.

    The result is `clip(round_half_even(float32(sum) * scale) + zero point)`. An open number of
    channels has one scale for all.
    """
    with np.errstate(all="ignore"):
        scales = _scales(layer.inputs[0]) * _scales(layer.inputs[1]) / _scales(layer.output)
    channels = 1 if is_open(layer.output.shape[-1]) else layer.output.shape[-1]
    return np.broadcast_to(np.minimum(scales, np.finfo(np.float32).max), channels)


def sum_scales(layer: Layer) -> Array:
    """The same for sums of `x - zero point`, which float layers can use too.

    float32 [OH, OW] for average pooling; one number for Mean and for Reduce("sum").
    """
    x, descriptor = layer.inputs[0], layer.descriptor
    if layer.type == "Pooling2d":
        counts = descriptor.divisors(x.info)
    else:
        averaged = descriptor.axes if layer.type == "Mean" else ()
        counts = np.array(math.prod(x.shape[axis] for axis in averaged))
    with np.errstate(all="ignore"):
        return np.asarray(_scales(x)[0] / _scales(layer.output)[0] / counts.astype(np.float32))


def clamp_bounds(layer: Layer) -> tuple[float, float] | None:
    """The least and the greatest stored value of an Activation that does nothing but clamp them."""
    if not isinstance(layer.descriptor, Activation) or not (bounds := layer.descriptor.bounds):
        return None
    info = layer.output.info
    if layer.inputs[0].info != info or (info.quantization and info.dtype.itemsize > 2):
        return None
    if info.quantization:
        low, high = info.quantize(bounds).tolist()
    elif info.dtype.kind == "f":
        low, high = bounds
    else:
        limits = np.iinfo(info.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in bounds)
    return min(low, high), high
