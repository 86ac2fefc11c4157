"""Arithmetic, logic, activations and conversions."""

import functools

import numpy as np

from armnn_core import ParseException, Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import is_open, with_size

from ..node import Node, Rule, require, require_shape
from ..tensors import quantization_of

_LAYERS: dict[str, layers.Descriptor] = {
    "ABS": layers.Abs(),
    "ADD": layers.Addition(),
    "ATAN2": layers.Atan2(),
    "BITWISE_XOR": layers.Xor(),
    "CEIL": layers.Ceil(),
    "COS": layers.Cos(),
    "DIV": layers.Division(),
    "ELU": layers.Activation("elu", 1.0),
    "EQUAL": layers.Equal(),
    "EXP": layers.Exp(),
    "FLOOR": layers.Floor(),
    "FLOOR_DIV": layers.FloorDivision(),
    "FLOOR_MOD": layers.FloorModulo(),
    "GREATER": layers.Greater(),
    "GREATER_EQUAL": layers.GreaterEqual(),
    "HARD_SWISH": layers.Activation("hard_swish"),
    "LESS": layers.Less(),
    "LESS_EQUAL": layers.LessEqual(),
    "LOG": layers.Log(),
    "LOGICAL_AND": layers.And(),
    "LOGICAL_NOT": layers.Not(),
    "LOGICAL_OR": layers.Or(),
    "LOGISTIC": layers.Activation("sigmoid"),
    "MAXIMUM": layers.Maximum(),
    "MINIMUM": layers.Minimum(),
    "MUL": layers.Multiplication(),
    "NEG": layers.Negate(),
    "NOT_EQUAL": layers.NotEqual(),
    "PRELU": layers.Prelu(),
    "RELU": layers.Activation("relu"),
    "RELU6": layers.Activation("relu6"),
    "RELU_0_TO_1": layers.Activation("clamp", 0, 1),
    "RELU_N1_TO_1": layers.Activation("clamp", -1, 1),
    "ROUND": layers.Round(),
    "RSQRT": layers.Rsqrt(),
    "SELECT_V2": layers.Select(),
    "SIGN": layers.Sign(),
    "SIN": layers.Sin(),
    "SQRT": layers.Sqrt(),
    "SQUARE": layers.Square(),
    "SQUARED_DIFFERENCE": layers.SquaredDifference(),
    "STABLEHLO_ADD": layers.Addition(),
    "STABLEHLO_AND": layers.And(),
    "STABLEHLO_MAXIMUM": layers.Maximum(),
    "STABLEHLO_MINIMUM": layers.Minimum(),
    "STABLEHLO_MULTIPLY": layers.Multiplication(),
    "SUB": layers.Subtraction(),
    "TANH": layers.Activation("tanh"),
}


def _apply(node: Node, descriptor: layers.Descriptor, *operands: Tensor) -> Tensor:
    """A layer keeps the width of quantized values, so a change of width goes through floats."""
    last, result = operands[-1], node.result
    if last.quantization and result.quantization and last.dtype.itemsize != result.dtype.itemsize:
        return node.convert(node.add(descriptor, *map(node.real, operands)), result)
    return node.produce(descriptor, *operands)


def one_layer(descriptor: layers.Descriptor, node: Node) -> Tensor:
    return node.activate(_apply(node, descriptor, *node.inputs()))


def add_n(node: Node) -> Tensor:
    terms = [node.real(x) if x.dtype == np.float16 else x for x in node.inputs()]
    total = functools.reduce(lambda a, b: node.add(layers.Addition(), a, b), terms)
    return node.cast(total, np.float16) if node.result.dtype == np.float16 else total


def power(node: Node) -> Tensor:
    base, exponent = node.input(0), node.input(1)
    if base.dtype != np.int32:
        return _apply(node, layers.Power(), base, exponent)
    # float64 holds every power that int32 can.
    real = node.add(layers.Power(), node.cast(base, np.float64), node.cast(exponent, np.float64))
    return node.cast(node.add(layers.Round(), real), np.int32)


def right_shift(node: Node) -> Tensor:
    x = node.input(0)
    count = node.add(layers.Activation("clamp", 0, 8 * x.dtype.itemsize - 1), node.input(1))
    return node.add(layers.ShiftRight(), x, count)


def select(node: Node) -> Tensor:
    """Unlike in SELECT_V2, a condition of rank 1 runs along the first axis."""
    condition, x, y = map(node.input, range(3))
    if condition.info.rank == 1:
        condition = node.reshape(condition, condition.shape + (1,) * (x.info.rank - 1))
    return _apply(node, layers.Select(), condition, x, y)


def leaky_relu(node: Node) -> Tensor:
    return _apply(node, layers.Activation("leaky_relu", node.options.alpha), node.input())


def gelu(node: Node) -> Tensor:
    function = "gelu_tanh" if node.options.approximate else "gelu"
    return _apply(node, layers.Activation(function), node.input())


def fake_quant(node: Node) -> Tensor:
    options = node.options
    require(1 <= options.num_bits <= 16, f"it cannot quantize to {options.num_bits} bits")
    levels = 2**options.num_bits - options.narrow_range
    return node.add(layers.FakeQuantization(options.min, options.max, levels), node.input())


def bucketize(node: Node) -> Tensor:
    """A value's bucket is the number of boundaries that it has reached."""
    x = node.input()
    x = x if x.dtype == np.float64 else node.cast(x, np.float32)
    boundaries = np.array(node.options.boundaries or (), x.dtype)
    below = node.add(layers.Less(), node.reshape(x, (*x.shape, 1)), boundaries)
    return node.add(layers.Reduce("sum", (-1,)), node.cast(node.add(layers.Not(), below), np.int32))


def quantize(node: Node) -> Tensor:
    quantization = quantization_of(node.scope.records[node.operator.outputs[0]])
    if quantization is None:
        raise ParseException("its output has no scale")
    x, dtype = node.scaled(0), node.result.dtype
    if quantization.axis is None:
        return node.add(layers.Quantize(), x, dtype=dtype, quantization=quantization)
    if is_open(*x.shape[quantization.axis : quantization.axis + 1]):
        shape = with_size(x.shape, quantization.axis, len(quantization.scales))
        require_shape(x.shape, shape, f"{len(quantization.scales)} scales do not fit {x.shape}")
        x = node.reshape(x, shape)
    TensorInfo(x.shape, dtype, quantization)  # Checks that the scales fit this input.
    along_axis = (-1,) + (1,) * (x.info.rank - quantization.axis - 1)
    scales = np.array(quantization.scales, np.float32).reshape(along_axis)
    zero_points = np.array(quantization.zero_points, np.float32).reshape(along_axis)
    steps = node.add(layers.Round(), node.add(layers.Division(), node.real(x), scales))
    return node.cast(node.add(layers.Addition(), steps, zero_points), dtype)


def dequantize(node: Node) -> Tensor:
    x = node.scaled(0)
    require(x.quantization or x.dtype.kind == "f", f"its input, {x.info}, has no scale")
    return node.convert(x, node.result)


def bitcast(node: Node) -> Tensor:
    """A narrower type gains a last axis, and a wider one uses it up."""
    x, dtype = node.input(), node.result.dtype
    if dtype.itemsize < x.dtype.itemsize:
        shape = (*x.shape, x.dtype.itemsize // dtype.itemsize)
    else:
        shape = x.shape[:-1] if dtype.itemsize > x.dtype.itemsize else x.shape
    return node.add(layers.Bitcast(TensorInfo(shape, dtype)), x)


RULES: dict[str, Rule] = {
    **{name: functools.partial(one_layer, descriptor) for name, descriptor in _LAYERS.items()},
    "ADD_N": add_n,
    "BITCAST": bitcast,
    "BUCKETIZE": bucketize,
    "DEQUANTIZE": dequantize,
    "FAKE_QUANT": fake_quant,
    "GELU": gelu,
    "LEAKY_RELU": leaky_relu,
    "POW": power,
    "QUANTIZE": quantize,
    "RIGHT_SHIFT": right_shift,
    "SELECT": select,
}
