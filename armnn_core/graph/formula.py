"""Formulas of elementwise layers, as expressions over a few primitives.

| Primitive | Meaning |
|---|---|
| `input` | One element of the tensor numbered `value` |
| `literal` | The number `value` |
| `add` `subtract` `multiply` `negate` `abs` | Integers wrap |
| `divide` `remainder` | As C's `/` and `fmod`. For integers, both give 0 where the divisor is 0 |
| `maximum` `minimum` | NaN if either operand is |
| `floor` `rint` `sqrt` `exp` `log` `tanh` `erf` `sin` `cos` `power` `atan2` | Floats only |
| `equal` `less` `less_equal` | Give bool |
| `select` | `condition, if_true, if_false` |
| `and` `or` `xor` `not` | Logical on bool, bitwise on integers |
| `shift_left` `shift_right` | By 0 to the width less one |
| `cast` | Floats truncate and saturate, NaN giving 0; integers wrap; bool is `!= 0` |
| `dequantize` | `float32(operand - value)`, where `value` is the zero point |
| `quantize` | `clip(round_half_even(operand) + value)`, NaN giving `value` |
| `lookup` | `value[operand - lowest]`, where `lowest` is the least number of the operand's dtype |

The operands of a binary primitive have one dtype. No arithmetic is done in float16.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .tensor import DType

Operand: TypeAlias = "Term | float"
_COMPARISONS = ("equal", "less", "less_equal")


def _operator(primitive: str, *, swap: bool = False) -> Callable[[Term, Operand], Term]:
    return lambda a, b: apply(primitive, b, a) if swap else apply(primitive, a, b)


@dataclass(frozen=True, eq=False)
class Term:
    """A primitive applied to other terms. Python's operators build larger ones."""

    primitive: str
    operands: tuple[Term, ...]
    dtype: DType
    value: Any = None

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")

    def __neg__(self) -> Term:
        return apply("negate", self)

    def __abs__(self) -> Term:
        return apply("abs", self)

    def __invert__(self) -> Term:
        return apply("not", self)

    def cast(self, dtype: DTypeLike) -> Term:
        return self if self.dtype == dtype else Term("cast", (self,), np.dtype(dtype))

    def __repr__(self) -> str:
        return f"<Term {self.primitive} {self.dtype}>"


def literal(value: float, dtype: DType) -> Term:
    """`value` as a term of `dtype`; an integer dtype saturates it."""
    if dtype.kind in "iu":
        value = min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return Term("literal", (), dtype, dtype.type(value))


def apply(primitive: str, *operands: Operand) -> Term:
    """The term `primitive(*operands)`. Plain numbers take the dtype of the terms beside them."""
    terms = _as_terms(operands)
    return Term(primitive, terms, np.dtype(bool) if primitive in _COMPARISONS else terms[0].dtype)


def select(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    choices = _as_terms((if_true, if_false))
    return Term("select", (condition, *choices), choices[0].dtype)


def _as_terms(operands: tuple[Operand, ...]) -> tuple[Term, ...]:
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Term))
    return tuple(x if isinstance(x, Term) else literal(x, dtype) for x in operands)


def _function(primitive: str) -> Callable[..., Term]:
    return lambda *operands: apply(primitive, *operands)


maximum, minimum, remainder, equal = map(_function, ("maximum", "minimum", "remainder", "equal"))
floor, rint, sqrt, power = map(_function, ("floor", "rint", "sqrt", "power"))
exp, log, tanh, erf = map(_function, ("exp", "log", "tanh", "erf"))
sin, cos, atan2 = map(_function, ("sin", "cos", "atan2"))


def clamp(x: Term, low: Operand, high: Operand) -> Term:
    return minimum(maximum(x, low), high)
