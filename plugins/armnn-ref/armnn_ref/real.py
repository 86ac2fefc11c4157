"""Between stored values and the real ones that most layers are defined on."""

import functools
from collections.abc import Callable

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, Layer


def to_real(tensor: Tensor, stored: Array) -> Array:
    """Quantized and float16 values as float32; all others as they are."""
    values = tensor.info.dequantize(stored)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def on_real_values(function: Callable[..., Array]) -> Callable[..., Array]:
    """Turn `function(descriptor, *real inputs)` into a layer function."""

    @functools.wraps(function)
    def layer_function(layer: Layer, *inputs: Array) -> Array:
        result = function(layer.descriptor, *map(to_real, layer.inputs, inputs))
        return layer.output.info.quantize(result)

    return layer_function


def centred(tensor: Tensor, stored: Array) -> Array:
    """The values to sum: for a quantized tensor, `stored - zero point` in exact float64."""
    if tensor.quantization is None:
        return to_real(tensor, stored)
    axis = tensor.quantization.axis
    shape = () if axis is None else (-1,) + (1,) * (stored.ndim - axis - 1)
    return stored - np.array(tensor.quantization.zero_points, np.float64).reshape(shape)


def requantize(output: Tensor, sums: Array, scales: Array) -> Array:
    """`clip(round_half_even(float32(sums) * scales) + zero point)`."""
    assert output.quantization
    limits = np.iinfo(output.dtype)
    steps = np.nan_to_num(np.rint(sums.astype(np.float32) * scales))
    stored = steps.astype(np.float64) + output.quantization.zero_point
    return np.clip(stored, limits.min, limits.max).astype(output.dtype)
