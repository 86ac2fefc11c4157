"""Arithmetic, logic, activations and conversions."""

import functools

import numpy as np

from armnn_core import ParseException, TensorInfo, layers
from armnn_core.compiler.parsing import Value, is_open, with_size

from ..conversions import convert, real, stored, typed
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


def _apply(node: Node, descriptor: layers.Descriptor, *operands: Value) -> Value:
    """A layer keeps the width of quantized values, so a change of width goes through floats."""
    last, result = operands[-1], node.result
    if (
        last.info.quantization
        and result.quantization
        and last.dtype.itemsize != result.dtype.itemsize
    ):
        return convert(node.add(descriptor, *map(real, operands)), result)
    return node.produce(descriptor, *operands)


def one_layer(descriptor: layers.Descriptor, node: Node) -> Value:
    return node.activate(_apply(node, descriptor, *node.inputs()))


def add_n(node: Node) -> Value:
    first, *others = (real(x) if x.dtype == np.float16 else x for x in node.inputs())
    total = sum(others, first)
    return total.cast(np.float16) if node.result.dtype == np.float16 else total


def power(node: Node) -> Value:
    base, exponent = node.input(0), node.input(1)
    if base.dtype != np.int32:
        return _apply(node, layers.Power(), base, exponent)
    # float64 holds every power that int32 can.
    return (base.cast(np.float64) ** stored(exponent, np.float64)).round().cast(np.int32)


def right_shift(node: Node) -> Value:
    x = node.input(0)
    return x.apply(layers.ShiftRight(), node.input(1).clamp(0, 8 * x.dtype.itemsize - 1))


def select(node: Node) -> Value:
    """Unlike in SELECT_V2, a condition of rank 1 runs along the first axis."""
    condition, x, y = map(node.input, range(3))
    condition = condition.along(0, x.rank) if condition.rank == 1 else condition
    return _apply(node, layers.Select(), condition, x, y)


def leaky_relu(node: Node) -> Value:
    return _apply(node, layers.Activation("leaky_relu", node.options.alpha), node.input())


def gelu(node: Node) -> Value:
    function = "gelu_tanh" if node.options.approximate else "gelu"
    return _apply(node, layers.Activation(function), node.input())


def fake_quant(node: Node) -> Value:
    options = node.options
    require(1 <= options.num_bits <= 16, f"it cannot quantize to {options.num_bits} bits")
    levels = 2**options.num_bits - options.narrow_range
    return node.add(layers.FakeQuantization(options.min, options.max, levels), node.input())


def bucketize(node: Node) -> Value:
    """A value's bucket is the number of boundaries that it has reached."""
    x = node.input()
    x = x if x.dtype == np.float64 else stored(x, np.float32)
    below = x.unsqueeze(-1) < node.constant(np.array(node.options.boundaries or (), x.dtype))
    return below.apply(layers.Not()).cast(np.int32).reduce("sum", [-1], keep_dims=False)


def quantize(node: Node) -> Value:
    quantization = quantization_of(node.scope.records[node.operator.outputs[0]])
    if quantization is None:
        raise ParseException("its output has no scale")
    x, dtype = node.scaled(0), node.result.dtype
    if quantization.axis is None:
        return typed(TensorInfo((), dtype, quantization), layers.Quantize(), x)
    if is_open(*x.shape[quantization.axis : quantization.axis + 1]):
        shape = with_size(x.shape, quantization.axis, len(quantization.scales))
        require_shape(x.shape, shape, f"{len(quantization.scales)} scales do not fit {x.shape}")
        x = x.reshape(*shape)
    TensorInfo(x.shape, dtype, quantization)  # Checks that the scales fit this input.
    scales, zero_points = (
        node.constant(np.array(numbers, np.float32)).along(quantization.axis, x.rank)
        for numbers in (quantization.scales, quantization.zero_points)
    )
    return ((real(x) / scales).round() + zero_points).cast(dtype)


def dequantize(node: Node) -> Value:
    x = node.scaled(0)
    require(x.info.quantization or x.dtype.kind == "f", f"its input, {x.info}, has no scale")
    return convert(x, node.result)


def bitcast(node: Node) -> Value:
    """A narrower type gains a last axis, and a wider one uses it up."""
    x, dtype = node.input(), node.result.dtype
    if dtype.itemsize < x.dtype.itemsize:
        shape = (*x.shape, x.dtype.itemsize // dtype.itemsize)
    else:
        shape = x.shape[:-1] if dtype.itemsize > x.dtype.itemsize else x.shape
    return x.apply(layers.Bitcast(TensorInfo(shape, dtype)))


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
