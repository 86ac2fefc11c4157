"""Elementwise layers through NumPy's own functions, which so check the core's formulas."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.backend import Array, Layer, clamp_bounds, lookup_table

from .real import to_real


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _divide(a: Array, b: Array) -> Array:
    """Integers truncate towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _floor_divide(a: Array, b: Array) -> Array:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


def _clamp(x: Array, low: float, high: float) -> Array:
    if x.dtype.kind != "f":
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    return np.minimum(np.maximum(x, low), high)


_ACTIVATIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "identity": lambda x, alpha, beta: x,
    "relu": lambda x, alpha, beta: np.maximum(x, 0),
    "relu6": lambda x, alpha, beta: np.clip(x, 0, 6),
    "clamp": _clamp,
    "leaky_relu": lambda x, alpha, beta: np.where(x < 0, x * alpha, x),
    "elu": lambda x, alpha, beta: np.where(x < 0, np.expm1(x) * alpha, x),
    "sigmoid": lambda x, alpha, beta: _sigmoid(x),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(x * alpha + beta, 0, 1),
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "silu": lambda x, alpha, beta: x * _sigmoid(x),
    "hard_swish": lambda x, alpha, beta: x * (np.clip(x + 3, 0, 6) / 6),
    "gelu": lambda x, alpha, beta: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x, alpha, beta: (
        x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    ),
    "softplus": lambda x, alpha, beta: np.logaddexp(x, 0),
}


def activate(activation: layers.Activation, x: Array) -> Array:
    return _ACTIVATIONS[activation.function](x, activation.alpha, activation.beta)


def _fake_quantize(descriptor: layers.FakeQuantization, x: Array) -> Array:
    low, high, step = descriptor.grid
    return np.floor((np.clip(x, low, high) - low) * (1 / step) + 0.5) * step + low


def _within_float16(x: Array) -> Array:
    limits = np.finfo(np.float16)
    return np.where(np.isinf(x), x, np.clip(x, limits.min, limits.max))


def _round_to_bfloat16(x: Array) -> Array:
    bits = x.view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(x), x, rounded.view(np.float32))


_WITH_PARAMETERS: dict[str, Callable[..., Array]] = {
    "Activation": activate,
    "FakeQuantization": _fake_quantize,
}
_CONVERSIONS = ("Cast", "Quantize", "Dequantize", "ConvertFp16ToFp32")
_PLAIN: dict[str, Callable[..., Any]] = {
    "Addition": np.add,
    "Subtraction": np.subtract,
    "Multiplication": np.multiply,
    "Division": _divide,
    "FloorDivision": _floor_divide,
    "FloorModulo": np.mod,
    "Remainder": np.fmod,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "SquaredDifference": lambda a, b: np.square(a - b),
    "Power": np.power,
    "Atan2": np.arctan2,
    "Prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "And": np.bitwise_and,
    "Or": np.bitwise_or,
    "Xor": np.bitwise_xor,
    "Not": np.invert,
    "ShiftLeft": np.left_shift,
    "ShiftRight": np.right_shift,
    "Abs": np.abs,
    "Negate": np.negative,
    "Sign": np.sign,
    "Square": np.square,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Exp": np.exp,
    "Log": np.log,
    "Log1p": np.log1p,
    "Erf": _erf,
    "Sin": np.sin,
    "Cos": np.cos,
    "Select": np.where,
    "ConvertFp32ToFp16": _within_float16,
    "RoundToBfloat16": _round_to_bfloat16,
    **dict.fromkeys(_CONVERSIONS, np.asarray),
}


def _truncate_and_saturate(x: Array, dtype: np.dtype[Any]) -> Array:
    limits = np.iinfo(dtype)
    wide = np.where(np.isnan(x), 0, x).astype(np.float64)
    too_large = wide >= float(limits.max + 1)
    fitting = np.where(too_large, 0, np.maximum(wide, limits.min)).astype(dtype)
    return np.where(too_large, dtype.type(limits.max), fitting)


def elementwise(layer: Layer, *inputs: Array) -> Array:
    output = layer.output
    if output.quantization and (bounds := clamp_bounds(layer)):
        return np.clip(inputs[0], *bounds)
    if (table := lookup_table(layer)) is not None:
        x = next(x for tensor, x in zip(layer.inputs, inputs) if tensor.data is None or x.size > 1)
        return table[x.astype(np.intp) - np.iinfo(x.dtype).min].reshape(output.shape)
    operands = map(to_real, layer.inputs, inputs)
    if layer.type in _WITH_PARAMETERS:
        result = np.asarray(_WITH_PARAMETERS[layer.type](layer.descriptor, *operands))
    else:
        result = np.asarray(_PLAIN[layer.type](*operands))
    if layer.type == "Cast" and result.dtype.kind == "f" and output.dtype.kind in "iu":
        return _truncate_and_saturate(result, output.dtype)
    return output.info.quantize(result)


FUNCTIONS = dict.fromkeys([*_PLAIN, *_WITH_PARAMETERS], elementwise)
