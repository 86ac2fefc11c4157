"""Elementwise arithmetic, comparisons and logic. Operands take the type of the result first."""

import math
from collections.abc import Callable

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import DType, Value
from armnn_core.compiler.parsing.operators.formulas import FORMULAS
from armnn_core.layers import Descriptor

from ..call import Call, Operand, Rule, is_condition
from ..element_types import HALVES, largest_finite, rounded

Unary = Callable[[Value], Value]
Binary = Callable[[Value, Value], Value]


def as_number(call: Call, x: Operand) -> Value:
    """In the result's dtype, but a bool as an integer: layers do no arithmetic on those."""
    y = call.operand(x)
    return y.cast(np.int32) if y.dtype == bool else y


def _layer(descriptor: Descriptor) -> Callable[..., Value]:
    return lambda x, *others: x.apply(descriptor, *others)


def _unary(function: Unary) -> Rule:
    return lambda call, x: function(as_number(call, x))


def _binary(function: Binary) -> Rule:
    return lambda call, x, other: function(as_number(call, x), as_number(call, other))


def _on_floats(function: Unary) -> Unary:
    """Rounding leaves integers as they are."""
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _truncated(x: Value) -> Value:
    return (x < 0).select(x.apply(layers.Ceil()), x.floor())


def _sign(x: Value) -> Value:
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def _sinc(x: Value) -> Value:
    return x.equals(0).select(1, (x * math.pi).apply(layers.Sin()) / (x * math.pi))


def _scaled(call: Call, x: Operand, factor: Operand) -> Value:
    y = as_number(call, x)
    return y if factor == 1 else y * as_number(call, factor)


def add(call: Call, x: Operand, other: Operand, alpha: Operand = 1) -> Value:
    return as_number(call, x) + _scaled(call, other, alpha)


def subtract(call: Call, x: Operand, other: Operand, alpha: Operand = 1) -> Value:
    return as_number(call, x) - _scaled(call, other, alpha)


def _floor_quotient(a: Value, b: Value) -> Value:
    """As in Python, where 1 // 0.1 is 9 although 1 / 0.1 rounds to 10."""
    if a.dtype.kind != "f":
        return a.apply(layers.FloorDivision(), b)
    rest = a.apply(layers.Remainder(), b)
    overshoots = rest.differs(0) & (rest < 0).differs(b < 0)
    return b.equals(0).select(a / b, ((a - rest) / b).round() - overshoots.cast(a.dtype))


def divide(call: Call, x: Operand, other: Operand, rounding_mode: str | None = None) -> Value:
    a, b = as_number(call, x), as_number(call, other)
    call.require(rounding_mode in (None, "trunc", "floor"), f"{rounding_mode} is no way to round")
    if rounding_mode == "floor":
        return _floor_quotient(a, b)
    return _on_floats(_truncated)(a / b) if rounding_mode else a / b


def power(call: Call, x: Operand, exponent: Operand) -> Value:
    base = as_number(call, x)
    if exponent in (1, 2):
        return base.square() if exponent == 2 else base
    if base.dtype.kind == "f":
        roots = {0.5: layers.Sqrt(), -0.5: layers.Rsqrt()}
        if isinstance(exponent, float) and exponent in roots:
            return base.apply(roots[exponent])
        return base ** call.operand(exponent)
    # Square and multiply. A negative exponent gives 0, unless the base is 1 or -1.
    count = as_number(call, exponent)
    known = exponent if isinstance(exponent, int) and exponent >= 0 else None
    result, factor = base.like(1), base
    for bit in range(8 * base.dtype.itemsize - 1 if known is None else known.bit_length() or 1):
        result = (count & (1 << bit)).differs(0).select(result * factor, result)
        factor = factor.square()
    return ((count < 0) & abs(base).differs(1)).select(0, result)


def round_(x: Value, decimals: int = 0) -> Value:
    if x.dtype.kind != "f" or not decimals:
        return _on_floats(Value.round)(x)
    scale = 10.0 ** abs(decimals)
    return (x * scale).round() / scale if decimals > 0 else (x / scale).round() * scale


def clamp(call: Call, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    y = as_number(call, x)
    low, high = (-math.inf if min is None else min), (math.inf if max is None else max)
    numbers = isinstance(low, int | float) and isinstance(high, int | float)
    if y.dtype.kind == "f" and numbers and low <= high:
        return y.clamp(float(low), float(high))  # type: ignore[arg-type]
    y = y if min is None else y.maximum(as_number(call, min))
    return y if max is None else y.minimum(as_number(call, max))


def common_dtype(*operands: Operand) -> DType:
    """PyTorch's promotion: the highest kind wins, and within it tensors with axes beat the rest."""

    def described(x: Operand) -> tuple[int, int, DType]:
        if isinstance(x, Value):
            return "bif".index(x.dtype.kind.replace("u", "i")), 2 if x.rank else 1, x.dtype
        if isinstance(x, float):
            return 2, 0, np.dtype(np.float32)
        return (0, 0, np.dtype(bool)) if is_condition(x) else (1, 0, np.dtype(np.int64))

    ranked = list(map(described, operands))
    best = max(x[:2] for x in ranked)
    return np.result_type(*(x[2] for x in ranked if x[:2] == best))


def _comparison(function: Binary) -> Rule:
    def compare(call: Call, x: Operand, other: Operand) -> Value:
        dtype = common_dtype(x, other)
        a, b = (call.operand(y, np.int32 if dtype.kind == "b" else dtype) for y in (x, other))
        declared = call.type_of("x")
        if declared and declared.dtype in HALVES and not isinstance(other, Value):
            b = rounded(b, declared.dtype)
        return function(a, b)

    return compare


def _logical(descriptor: Descriptor) -> Rule:
    return lambda call, x, other: call.operand(x, bool).apply(descriptor, call.operand(other, bool))


def _bitwise(descriptor: Descriptor) -> Rule:
    return lambda call, x, other: call.operand(x).apply(descriptor, call.operand(other))


def where(call: Call, condition: Value, x: Operand, other: Operand) -> Value:
    choices = (call.operand(y) if isinstance(y, Value) else call.stored(y) for y in (x, other))
    return condition.cast(bool).select(*choices)


def lerp(call: Call, x: Value, end: Value, weight: Operand) -> Value:
    share, span = call.operand(weight), end - x
    return (abs(share) < 0.5).select(x + share * span, end - span * (1 - share))


def is_infinite(x: Value) -> Value:
    return abs(x.widened()).equals(math.inf)


def nan_to_num(
    call: Call,
    x: Value,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Value:
    if x.dtype.kind != "f":
        return x
    largest = largest_finite(call.result.dtype)
    y = x.equals(math.inf).select(largest if posinf is None else posinf, x)
    y = x.equals(-math.inf).select(-largest if neginf is None else neginf, y)
    return x.differs(x).select(nan or 0, y)


def is_close(
    x: Value, other: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    a, b = x.widened(), other.widened()
    close = a.equals(b) | ((abs(a - b) <= abs(b) * rtol + atol) & (abs(a - b) < math.inf))
    return close | (a.differs(a) & b.differs(b)) if equal_nan else close


def _log_add_exp(a: Value, b: Value) -> Value:
    total = a.maximum(b) + (-abs(a - b)).exp().log1p()
    return (is_infinite(a) & a.equals(b)).select(a, total)


def _hypot(a: Value, b: Value) -> Value:
    length = (a.cast(np.float64).square() + b.cast(np.float64).square()).sqrt()
    return (is_infinite(a) | is_infinite(b)).select(math.inf, length)


def _x_log_y(x: Value, y: Value) -> Value:
    return (x.equals(0) & y.equals(y)).select(0, x * y.log())


def logit(call: Call, x: Value, eps: float | None = None) -> Value:
    share = call.operand(x)
    if eps is not None:
        share = (share < eps).select(eps, share.minimum(1 - eps))
    return (share / (1 - share)).log()


_UNARY: dict[str, Unary] = {
    **{name.lower(): function for name, function in FORMULAS.items() if name != "Softsign"},
    "abs absolute": abs,
    "ceil": _on_floats(_layer(layers.Ceil())),
    "cos": _layer(layers.Cos()),
    "deg2rad": lambda x: x * (math.pi / 180),
    "erf special_erf": _layer(layers.Erf()),
    "exp": Value.exp,
    "exp2": lambda x: x.like(2) ** x,
    "floor": _on_floats(Value.floor),
    "frac": lambda x: x - _truncated(x),
    "log": Value.log,
    "log10": lambda x: x.cast(np.float64).log() / math.log(10),
    "log1p": Value.log1p,
    "log2": lambda x: x.cast(np.float64).log() / math.log(2),
    "neg negative": lambda x: -x,
    "rad2deg": lambda x: x * (180 / math.pi),
    "rsqrt": _layer(layers.Rsqrt()),
    "sign sgn": _sign,
    "sin": _layer(layers.Sin()),
    "sinc": _sinc,
    "sqrt": Value.sqrt,
    "square": Value.square,
    "trunc fix": _on_floats(_truncated),
}
_BINARY: dict[str, Binary] = {
    "atan2 arctan2": Value.atan2,
    "floor_divide": _floor_quotient,
    "fmax": lambda a, b: a.differs(a).select(b, (b > a).select(b, a)),
    "fmin": lambda a, b: a.differs(a).select(b, (b < a).select(b, a)),
    "fmod": _layer(layers.Remainder()),
    "hypot": _hypot,
    "logaddexp": _log_add_exp,
    "maximum max.other": Value.maximum,
    "minimum min.other": Value.minimum,
    "mul multiply": Value.__mul__,
    "remainder": Value.__mod__,
    "xlogy": _x_log_y,
}
_COMPARISONS: dict[str, Binary] = {
    "eq": Value.equals,
    "ne not_equal": Value.differs,
    "lt less": Value.__lt__,
    "le less_equal": Value.__le__,
    "gt greater": Value.__gt__,
    "ge greater_equal": Value.__ge__,
}
_LOGIC = {"and": layers.And(), "or": layers.Or(), "xor": layers.Xor()}

RULES: dict[str, Rule] = {
    **{names: _unary(function) for names, function in _UNARY.items()},
    **{names: _binary(function) for names, function in _BINARY.items()},
    **{names: _comparison(function) for names, function in _COMPARISONS.items()},
    **{f"logical_{name}": _logical(layer) for name, layer in _LOGIC.items()},
    **{f"bitwise_{name} __{name}__": _bitwise(layer) for name, layer in _LOGIC.items()},
    "add": add,
    "addcdiv": lambda call, x, tensor1, tensor2, value=1: add(
        call, x, _scaled(call, tensor1, value) / call.operand(tensor2)
    ),
    "addcmul": lambda call, x, tensor1, tensor2, value=1: add(
        call, x, _scaled(call, tensor1, value) * call.operand(tensor2)
    ),
    "bitwise_left_shift __lshift__": _bitwise(layers.ShiftLeft()),
    "bitwise_not": lambda x: x.apply(layers.Not()),
    "bitwise_right_shift __rshift__": _bitwise(layers.ShiftRight()),
    "clamp clip": clamp,
    "clamp_max": lambda call, x, max: clamp(call, x, None, max),
    "clamp_min": lambda call, x, min: clamp(call, x, min),
    "div divide true_divide": divide,
    "isclose": is_close,
    "isfinite": lambda x: abs(x.widened()) < math.inf,
    "isinf": is_infinite,
    "isnan": lambda x: x.differs(x),
    "isneginf": lambda x: x.widened().equals(-math.inf),
    "isposinf": lambda x: x.widened().equals(math.inf),
    "lerp": lerp,
    "logical_not": lambda x: x.cast(bool).apply(layers.Not()),
    "logit": logit,
    "masked_fill": lambda call, x, mask, value: where(call, mask, value, x),
    "nan_to_num": nan_to_num,
    "pow": power,
    "round": round_,
    "rsub": lambda call, x, other, alpha=1: subtract(call, other, x, alpha),
    "sub subtract": subtract,
    "where": where,
}
