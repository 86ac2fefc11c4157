"""Evaluates formulas on the host, to make lookup tables."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..graph.formula import Term
from ..graph.tensor import Array, DType, round_and_saturate


def in_order(result: Term, known: Iterable[Term] = ()) -> list[Term]:
    """The terms that `result` needs beyond `known` ones, each after its operands."""
    seen, ordered, stack = set(known), [], [result]
    while stack:
        if pending := [operand for operand in stack[-1].operands if operand not in seen]:
            stack += reversed(pending)
        elif (term := stack.pop()) not in seen:
            seen.add(term)
            ordered.append(term)
    return ordered


def evaluate(result: Term, known: Mapping[Term, Array]) -> Array:
    """The values of `result`, given those of `known` terms."""
    values = dict(known)
    with np.errstate(all="ignore"):
        for term in in_order(result, known):
            operands = [values[operand] for operand in term.operands]
            if term.primitive in _WITH_TERM:
                value = _WITH_TERM[term.primitive](term, *operands)
            else:
                value = _PLAIN[term.primitive](*operands)
            values[term] = np.asarray(value, term.dtype)
    return values[result]


def all_values(dtype: DType) -> Array:
    """Every number of a small integer dtype, from the lowest."""
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _cast(term: Term, x: Array) -> Array:
    if x.dtype.kind != "f" or term.dtype.kind not in "iu":
        return x.astype(term.dtype)
    limits = np.iinfo(term.dtype)
    saturate = np.frompyfunc(lambda value: int(min(max(value, limits.min), limits.max)), 1, 1)
    return saturate(np.nan_to_num(x).astype(np.float64, copy=False))


_WITH_TERM: dict[str, Callable[..., Any]] = {
    "literal": lambda term: term.value,
    "cast": _cast,
    "dequantize": lambda term, x: x.astype(np.int64) - term.value,
    "quantize": lambda term, x: round_and_saturate(x, term.value, term.dtype),
    "lookup": lambda term, x: term.value[x.astype(np.intp) - np.iinfo(x.dtype).min],
}
_PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "maximum", "minimum")},
    **{name: getattr(np, name) for name in ("abs", "floor", "rint", "sqrt", "power", "atan2")},
    **{name: getattr(np, name) for name in ("exp", "log", "tanh", "sin", "cos")},
    **{name: getattr(np, name) for name in ("equal", "less", "less_equal")},
    "negate": np.negative,
    "divide": _divide,
    "remainder": np.fmod,
    "erf": np.frompyfunc(math.erf, 1, 1),
    "select": np.where,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}
