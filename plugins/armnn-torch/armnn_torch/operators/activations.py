"""Activations, softmax and dropout."""

import math

from armnn_core import layers
from armnn_core.compiler.parsing import Value
from armnn_core.compiler.parsing.operators.formulas import FORMULAS

from ..call import Call, Operand, Rule
from .arithmetic import clamp


def _named(function: str, alpha: float = 0.0, beta: float = 0.0) -> Rule:
    return lambda call, x: call.operand(x).activate(function, alpha, beta)


def gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    call.require(approximate in ("none", "tanh"), f"{approximate} is no approximation")
    return x.activate("gelu_tanh" if approximate == "tanh" else "gelu")


def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if input_scale == 1:
        y = x.activate("elu", float(alpha))
    else:
        y = (x > 0).select(x, FORMULAS["Expm1"](x * input_scale) * alpha)
    return y if scale == 1 else y * scale


def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if beta == 1 and threshold >= 20 and x.dtype == "float32":  # The function is x itself there.
        return x.activate("softplus")
    return (x * beta > threshold).select(x, (x * beta).activate("softplus") / beta)


def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    return x.activate("leaky_relu", float(negative_slope))


def prelu(x: Value, weight: Value) -> Value:
    if x.rank < 2:
        return x.apply(layers.Prelu(), weight.reshape())
    return x.apply(layers.Prelu(), weight.along(1, x.rank))


def glu(call: Call, x: Value, dim: int = -1) -> Value:
    values, gates = x.split(2, call.axis(dim, x.rank))
    return values * gates.activate("sigmoid")


def log_sigmoid(x: Value) -> Value:
    return -(-x).activate("softplus")


def soft_shrink(x: Value, lambd: float = 0.5) -> Value:
    return x - x.clamp(-float(lambd), float(lambd))


def softmax(call: Call, x: Value, dim: int) -> Value:
    return call.operand(x).apply(layers.Softmax(axis=dim))


def safe_softmax(x: Value, dim: int) -> Value:
    """A row of nothing but minus infinity gives zeros."""
    hidden = x.equals(-math.inf).reduce("min", [dim])
    return hidden.select(0, x.apply(layers.Softmax(axis=dim)))


def dropout(call: Call, x: Value, p: Operand, train: bool | None) -> Value:
    if train is not False and p != 0:
        raise call.unsupported("dropouts in training mode (call model.eval() first)")
    return x


RULES: dict[str, Rule] = {
    "_log_softmax log_softmax": lambda call, x, dim: call.operand(x).apply(
        layers.LogSoftmax(axis=dim)
    ),
    "_prelu_kernel": lambda x, weight: x.apply(layers.Prelu(), weight),
    "_safe_softmax": lambda call, x, dim: safe_softmax(call.operand(x), dim),
    "_softmax softmax": softmax,
    "celu": lambda x, alpha=1.0: elu(x, alpha, 1, 1 / alpha),
    "dropout alpha_dropout feature_dropout feature_alpha_dropout": dropout,
    "elu": elu,
    "gelu": gelu,
    "glu": glu,
    "hardshrink": lambda x, lambd=0.5: (abs(x) <= lambd).select(0, x),
    "hardsigmoid": _named("hard_sigmoid", 1 / 6, 0.5),
    "hardswish": _named("hard_swish"),
    "hardtanh": lambda call, x, min_val=-1, max_val=1: clamp(call, x, min_val, max_val),
    "leaky_relu": leaky_relu,
    "log_sigmoid log_sigmoid_forward": log_sigmoid,
    "native_dropout": lambda call, x, p, train: [
        dropout(call, x, p, train),
        call.full(x.shape, True, bool),
    ],
    "prelu": prelu,
    "relu": _named("relu"),
    "relu6": _named("relu6"),
    "selu": lambda x: elu(x, 1.6732632423543772, 1.0507009873554805),
    "sigmoid special_expit": _named("sigmoid"),
    "silu": _named("silu"),
    "softplus": softplus,
    "softshrink": soft_shrink,
    "tanh": _named("tanh"),
    "threshold": lambda x, threshold, value: (x <= threshold).select(value, x),
}
