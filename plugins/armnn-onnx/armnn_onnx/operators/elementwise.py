"""Arithmetic, logic, activations and casts."""

import functools
import math
from collections.abc import Callable

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import DType, Value
from armnn_core.compiler.parsing.operators.formulas import FORMULAS
from armnn_core.layers import Descriptor

from ..call import Call, Rule
from ..narrow_types import BY_NUMBER, NarrowType
from ..narrowed import as_type, from_codes, kind_of, to_codes
from .widening import in_float32

_UNARY = {
    "Abs": layers.Abs(),
    "BitwiseNot": layers.Not(),
    "Ceil": layers.Ceil(),
    "Cos": layers.Cos(),
    "Erf": layers.Erf(),
    "Exp": layers.Exp(),
    "Floor": layers.Floor(),
    "HardSwish": layers.Activation("hard_swish"),
    "Log": layers.Log(),
    "Log1p": layers.Log1p(),
    "Neg": layers.Negate(),
    "Not": layers.Not(),
    "Relu": layers.Activation("relu"),
    "Round": layers.Round(),
    "Sigmoid": layers.Activation("sigmoid"),
    "Sign": layers.Sign(),
    "Sin": layers.Sin(),
    "Softplus": layers.Activation("softplus"),
    "Sqrt": layers.Sqrt(),
    "Tanh": layers.Activation("tanh"),
}
_BINARY = {
    "Add": layers.Addition(),
    "And": layers.And(),
    "BitwiseAnd": layers.And(),
    "BitwiseOr": layers.Or(),
    "BitwiseXor": layers.Xor(),
    "Div": layers.Division(),
    "Equal": layers.Equal(),
    "Greater": layers.Greater(),
    "GreaterOrEqual": layers.GreaterEqual(),
    "Less": layers.Less(),
    "LessOrEqual": layers.LessEqual(),
    "Mul": layers.Multiplication(),
    "Or": layers.Or(),
    "PRelu": layers.Prelu(),
    "Sub": layers.Subtraction(),
    "Xor": layers.Xor(),
}
_VARIADIC = {"Max": layers.Maximum(), "Min": layers.Minimum()}


def _unary(descriptor: Descriptor) -> Rule:
    return lambda call, x: x.apply(descriptor)


def _binary(descriptor: Descriptor) -> Rule:
    return lambda call, a, b: a.apply(descriptor, b)


def _variadic(descriptor: Descriptor) -> Rule:
    return lambda call, first, *others: functools.reduce(
        lambda a, b: a.apply(descriptor, b), others, first
    )


def _formula(function: Callable[[Value], Value]) -> Rule:
    return lambda call, x: function(x.widened()).cast(x.dtype)


@in_float32
def sum_(call: Call, first: Value, *others: Value) -> Value:
    return sum(others, first)


@in_float32
def mean(call: Call, first: Value, *others: Value) -> Value:
    return sum(others, first) / (1 + len(others))


def power(call: Call, base: Value, exponent: Value) -> Value:
    known = exponent.scalar if exponent.rank <= base.rank else None
    if known in (1, 2):
        return base if known == 1 else base.square()
    if base.dtype.kind == "f":
        wide = base.widened()
        real = wide.square() * wide if known == 3 else wide ** exponent.cast(wide.dtype)
        return real.cast(base.dtype)
    if known == 3:
        return base.square() * base
    real = base.cast(np.float64) ** exponent.cast(np.float64)
    return (real if exponent.dtype.kind == "f" else real.round()).cast(base.dtype)


def modulo(call: Call, a: Value, b: Value) -> Value:
    return a.apply(layers.Remainder(), b) if call.flag("fmod") else a % b


def bit_shift(call: Call, x: Value, count: Value) -> Value:
    left = call.choice("direction", ("LEFT", "RIGHT")) == "LEFT"
    return x.apply(layers.ShiftLeft() if left else layers.ShiftRight(), count)


def clip(call: Call, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if call.opset < 11:
        largest = float(np.finfo(np.float32).max)
        return x.clamp(call.number("min", -largest), call.number("max", largest))
    least, most = low.scalar if low else -math.inf, high.scalar if high else math.inf
    if least is not None and most is not None and least <= most and x.dtype.kind == "f":
        return x.activate("relu6") if (least, most) == (0, 6) else x.clamp(least, most)
    x = x.maximum(low.reshape()) if low else x
    return x.minimum(high.reshape()) if high else x


def gelu(call: Call, x: Value) -> Value:
    exact = call.choice("approximate", ("none", "tanh")) == "none"
    return x.activate("gelu" if exact else "gelu_tanh")


@in_float32
def selu(call: Call, x: Value) -> Value:
    alpha, gamma = (
        call.number("alpha", 1.6732631921768188),
        call.number("gamma", 1.0507010221481323),
    )
    return x.activate("elu", alpha) * gamma


def celu(call: Call, x: Value) -> Value:
    alpha, wide = call.number("alpha", 1), x.widened()
    return (wide.maximum(0) + (FORMULAS["Expm1"](wide / alpha) * alpha).minimum(0)).cast(x.dtype)


@in_float32
def swish(call: Call, x: Value) -> Value:
    alpha = call.number("alpha", 1)
    return x.activate("silu") if alpha == 1 else x * (x * alpha).activate("sigmoid")


def is_inf(call: Call, x: Value) -> Value:
    result = call.full(x.shape, False, bool)
    for name, infinity in ("detect_negative", -math.inf), ("detect_positive", math.inf):
        if call.flag(name, True):
            result = result | x.equals(infinity)
    return result


def _cast(call: Call, x: Value, dtype: DType, kind: NarrowType | None) -> Value:
    call.ignore("saturate", "round_mode")  # They are read where a narrow result is rounded.
    if kind and dtype.kind != "f" and x.dtype.kind == "f":
        lowest, highest = kind.limits  # The standard leaves the rest undefined. Its tests want 0.
        x = ((x > lowest - 1) & (x < highest + 1)).select(x, 0)
    return x.cast(dtype)


def shrink(call: Call, x: Value) -> Value:
    wide, bias, limit = x.widened(), call.number("bias", 0), call.number("lambd", 0.5)
    return (wide < -limit).select(wide + bias, (wide > limit).select(wide - bias, 0)).cast(x.dtype)


def _gated(activation: Callable[[Call, Value], Value]) -> Rule:
    @in_float32
    def rule(call: Call, gate: Value, x: Value) -> Value:
        call.require_shape(gate.shape, x.shape, f"{gate.info} cannot be the gate of {x.info}")
        return activation(call, gate) * x

    return rule


def bit_cast(call: Call, x: Value) -> Value:
    dtype, source, target = call.dtype("to"), kind_of(x), BY_NUMBER.get(call.integer("to"))
    widths = {
        kind.bits if kind else 8 * y.itemsize for kind, y in ((source, x.dtype), (target, dtype))
    }
    call.require(len(widths) == 1, "its two types differ in width")
    x = to_codes(x, source) if source else x
    if target:
        return from_codes(as_type(x, f"u{x.dtype.itemsize}"), target)
    return as_type(x, "uint8" if dtype.kind == "b" else dtype).cast(dtype)


def dropout(
    call: Call, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    call.ignore("ratio", "seed")
    if training and call.known_scalar(training, "training mode"):
        is_off = ratio is not None and call.known_scalar(ratio, "ratio") == 0
        if not is_off:
            raise call.unsupported("dropouts in training mode")
    return [x, call.full(x.shape, 1, bool if call.opset >= 10 else x.dtype)]


RULES: dict[str, Rule] = {
    **{name: _unary(descriptor) for name, descriptor in _UNARY.items()},
    **{name: _binary(descriptor) for name, descriptor in _BINARY.items()},
    **{name: _variadic(descriptor) for name, descriptor in _VARIADIC.items()},
    **{name: _formula(function) for name, function in FORMULAS.items()},
    "BitCast": bit_cast,
    "BitShift": bit_shift,
    "Cast": lambda call, x: _cast(call, x, call.dtype("to"), BY_NUMBER.get(call.integer("to"))),
    "CastLike": lambda call, x, target: _cast(call, x, target.dtype, kind_of(target)),
    "Celu": celu,
    "Clip": clip,
    "Dropout": dropout,
    "Elu": lambda call, x: x.activate("elu", call.number("alpha", 1)),
    "GeGLU": _gated(gelu),
    "Gelu": gelu,
    "HardSigmoid": lambda call, x: x.activate(
        "hard_sigmoid", call.number("alpha", 0.2), call.number("beta", 0.5)
    ),
    "IsInf": is_inf,
    "IsNaN": lambda call, x: x.differs(x),
    "LeakyRelu": lambda call, x: x.activate("leaky_relu", call.number("alpha", 0.01)),
    "Mean": mean,
    "Mod": modulo,
    "Pow": power,
    "Selu": selu,
    "Shrink": shrink,
    "Sum": sum_,
    "SwiGLU": _gated(swish),
    "Swish": swish,
    "ThresholdedRelu": lambda call, x: (x.widened() > call.number("alpha", 1)).select(x, 0),
    "Where": lambda call, condition, a, b: condition.select(a, b),
}
