"""Numbers outside tensors: sizes, Python's arithmetic on them, and assertions.

An integer is a size, which may be open, and a bool is a condition. A float is a float64 scalar.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value, equal, maximum, minimum, select

from ..call import Call, Operand, Rule, as_size, is_condition
from ..size_formulas import negated


def item(call: Call, x: Value) -> Operand:
    if x.dtype.kind == "f":
        return x.reshape().cast(np.float64)
    number = call.size(x, "value")
    return number > 0 if x.dtype == bool else number


def _arithmetic(
    on_sizes: Callable[[Any, Any], Any] | None, on_floats: Callable[..., Value]
) -> Rule:
    def rule(call: Call, a: Operand, b: Operand) -> Operand:
        if on_sizes and not any(isinstance(x, float | Value) for x in (a, b)):
            return on_sizes(as_size(a), as_size(b))
        y = on_floats(call.operand(a, np.float64), call.operand(b, np.float64))
        return item(call, y)

    return rule


def _power(a: int, b: int) -> int:
    if not 0 <= (exponent := int(b)) < 64:
        raise ValueError(f"a size cannot be raised to the power of {exponent}")
    return math.prod([a] * exponent)


def _to_integer(function: Callable[[Value], Value]) -> Rule:
    def rule(call: Call, a: Operand) -> Operand:
        if not isinstance(a, float | Value):
            return as_size(a)
        return item(call, function(call.operand(a, np.float64)).cast(np.int64))

    return rule


def choose(call: Call, a: bool, b: Operand, c: Operand) -> Operand:
    if any(isinstance(x, float | Value) for x in (b, c)):
        return call.operand(a, bool).select(*(call.operand(x, np.float64) for x in (b, c)))
    chosen = select(a, as_size(b), as_size(c))
    return chosen > 0 if is_condition(b) else chosen


def assert_scalar(call: Call, x: Any, assert_msg: str = "an assertion has failed") -> list[Value]:
    condition = x if is_condition(x) else item(call, call.operand(x, bool))
    call.require(condition, assert_msg)
    return []


def constrain(call: Call, size: int, min: int | None = None, max: int | None = None) -> list[Value]:
    call.require(min is None or size >= min, f"a size must be at least {min}")
    call.require(max is None or size <= max, f"a size must be at most {max}")
    return []


def assert_metadata(a: Value, size: object = None, stride: object = None) -> list[Value]:
    del a, size, stride  # They follow from the inputs' types, which are checked.
    return []


_BINARY: dict[str, tuple[Callable[[Any, Any], Any] | None, Callable[..., Value]]] = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "truediv": (None, operator.truediv),
    "floordiv": (operator.floordiv, lambda a, b: (a / b).floor()),
    "mod": (operator.mod, operator.mod),
    "pow": (_power, operator.pow),
    "sym_max": (maximum, Value.maximum),
    "sym_min": (minimum, Value.minimum),
    "eq": (equal, Value.equals),
    "ne": (lambda a, b: negated(equal(a, b)), Value.differs),
    "lt": (operator.lt, operator.lt),
    "le": (operator.le, operator.le),
    "gt": (operator.gt, operator.gt),
    "ge": (operator.ge, operator.ge),
}
RULES: dict[str, Rule] = {
    **{f"sizes.{name}": _arithmetic(*functions) for name, functions in _BINARY.items()},
    "_assert_async _assert_scalar": assert_scalar,
    "_assert_tensor_metadata": assert_metadata,
    "_local_scalar_dense item": item,
    "is_nonzero": lambda call, x: item(call, x.cast(bool)),
    "sizes._sym_sqrt sizes.sym_sqrt": lambda call, a: call.operand(a, np.float64).sqrt(),
    "sizes.abs": lambda a: abs(a) if isinstance(a, float | Value) else maximum(a, -a),
    "sizes.and_": lambda a, b: a & b if is_condition(a) else int(a) & int(b),
    "sizes.ceil": _to_integer(lambda x: x.apply(layers.Ceil())),
    "sizes.floor": _to_integer(Value.floor),
    "sizes.neg": lambda a: -a,
    "sizes.or_": lambda a, b: a | b if is_condition(a) else int(a) | int(b),
    "sizes.pos": lambda a: a,
    "sizes.round": _to_integer(Value.round),
    "sizes.sym_float": lambda call, a: call.operand(a, np.float64),
    "sizes.sym_int sizes.trunc": _to_integer(lambda x: x),
    "sizes.sym_ite": choose,
    "sizes.sym_not": lambda a: negated(a),
    "sizes.sym_sum": lambda a: sum(a),
    "sym_constrain_range sym_constrain_range_for_size": constrain,
    "sym_numel": lambda x: x.size,
    "sym_size.int": lambda call, x, dim: x.shape[call.axis(dim, x.rank)],
}
