"""Numbers that exported code computes, each with bounds that hold for every call.

The bounds size the arena. With a length of 1 to 512, `4 * 384 * length` is at most 786,432, and
`length > 600` is plain `False`, for which no code is written.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import reduce
from typing import Any

import numpy as np

from armnn_neon import simd
from armnn_neon.simd import Value
from armnn_neon.simd.values import call_symbol, llvm_type

INT64 = -(2**63), 2**63 - 1
LARGE = 2**24
"""From here on, a size that depends on data is taken to have no useful bound."""

DECIDE: ContextVar[Callable[[Number], bool]] = ContextVar("decide")
"""While a formula is traced: which way it goes at a condition."""


class UntraceableError(Exception):
    """A function needs a plain number where only the exported code will have one."""


class UnboundedError(Exception):
    """Some size that depends on data needs a smaller bound."""

    def __init__(self, sources: frozenset[Any]) -> None:
        self.sources = sources


class Number:
    """An int64 or float64 with Python's arithmetic. Comparisons give 0 or 1; `x // 0` is 0."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(self, value: Value, low: float, high: float, sources: Iterable[Any] = ()) -> None:
        self.value, self.low, self.high = value, low, high
        self.sources = frozenset(sources if max(-low, high) >= LARGE else ())
        """The sizes from data that make its bounds so wide."""

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else _monotone(operator.add, self, other)

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else _monotone(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _monotone(operator.sub, other, self)

    def __mul__(self, other: Any) -> Any:
        return self if _is(other, 1) else _monotone(operator.mul, self, other)

    def __neg__(self) -> Any:
        return 0 - self

    def __truediv__(self, other: Any) -> Any:
        return _divide(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(other, self)

    def __floordiv__(self, other: Any) -> Any:
        return self if _is(other, 1) else _floor_divide(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _floor_divide(other, self)

    def __mod__(self, other: Any) -> Any:
        return _modulo(self, other)

    def __rmod__(self, other: Any) -> Any:
        return _modulo(other, self)

    def __lt__(self, other: Any) -> Any:
        return _less(self, other)

    def __gt__(self, other: Any) -> Any:
        return _less(other, self)

    def __le__(self, other: Any) -> Any:
        return 1 - _less(other, self)

    def __ge__(self, other: Any) -> Any:
        return 1 - _less(self, other)

    def __eq__(self, other: object) -> Any:
        return 1 if other is self else all_of([self <= other, self >= other])

    def __ne__(self, other: object) -> Any:
        return 1 - (self == other)

    def __round__(self) -> Any:
        return whole(_unary("rint", self, np.rint)) if _is_float(self) else self

    def __bool__(self) -> bool:
        return self.low > 0 or self.high < 0 or DECIDE.get()(self)

    def __index__(self) -> int:
        raise UntraceableError

    __radd__, __rmul__ = __add__, __mul__


def bounds(x: Any) -> tuple[Any, Any]:
    return (x.low, x.high) if isinstance(x, Number) else (x, x)


def sources_of(*numbers: Any) -> frozenset[Any]:
    return frozenset().union(*(x.sources for x in numbers if isinstance(x, Number)))


def word(x: Any) -> Value:
    """An integer, or an address, as the code has it."""
    return x.value if isinstance(x, Number) else x if isinstance(x, Value) else simd.constant(x)


def bounded(value: Value, low: float, high: float, *operands: Any) -> Any:
    """The value, computed from `operands`. It is a plain number if the bounds leave no choice."""
    if value.dtype.kind == "f":
        low, high = (y if math.isnan(x) else x for x, y in ((low, -math.inf), (high, math.inf)))
        return float(low) if low == high else Number(value, low, high, sources_of(*operands))
    if (low < INT64[0] or high > INT64[1]) and (sources := sources_of(*operands)):
        raise UnboundedError(sources)  # Data could make it overflow.
    low, high = int(max(low, INT64[0])), int(min(high, INT64[1]))
    return low if low == high else Number(value, low, high, sources_of(*operands))


def narrowed(x: Any, low: float, high: float) -> Any:
    """The same number, where it is known to lie within these bounds too."""
    if not isinstance(x, Number) or max(x.low, low) > min(x.high, high):
        return x
    return bounded(x.value, max(x.low, low), min(x.high, high), x)


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if not isinstance(condition, Number):
        return chosen if condition else otherwise
    if isinstance(chosen, tuple):
        items = [select(condition, *pair) for pair in zip(chosen, otherwise, strict=True)]
        return getattr(chosen, "_make", tuple)(items)
    lows, highs = zip(bounds(chosen), bounds(otherwise))
    value = simd.select(condition.value.differs(0), *_values(chosen, otherwise))
    return bounded(value, min(lows), max(highs), chosen, otherwise)


def smallest(*numbers: Any) -> Any:
    return reduce(lambda a, b: _extreme(min, a, b), numbers if len(numbers) > 1 else numbers[0])


def largest(*numbers: Any) -> Any:
    return reduce(lambda a, b: _extreme(max, a, b), numbers if len(numbers) > 1 else numbers[0])


def all_of(conditions: Iterable[Any]) -> Any:
    return smallest([1, *conditions])


def whole(x: Any) -> Any:
    """As `int`."""
    if not isinstance(x, Number) or not _is_float(x):
        return x if isinstance(x, Number) else int(x)
    cut = call_symbol("llvm.fptosi.sat.i64.f64", llvm_type(np.dtype(np.int64)), [x.value.ir])
    ends = (int(min(max(end, INT64[0]), INT64[1])) for end in bounds(x))
    return bounded(Value(cut, np.int64), next(ends), next(ends), x)


def square_root(x: Any) -> Any:
    return _unary("sqrt", x, lambda end: math.sqrt(max(end, 0)))


def greatest_divisor(a: Any, b: Any) -> Any:
    """As `math.gcd`, if the first is small and positive, like a number of threads."""
    low, high = bounds(a)
    if low < 1 or high > 256:
        raise UntraceableError
    return largest([select(all_of([a % x == 0, b % x == 0]), x, 1) for x in range(1, high + 1)])


def _is(x: Any, integer: int) -> bool:
    return isinstance(x, int) and x == integer


def _is_float(x: Any) -> bool:
    return x.value.dtype.kind == "f" if isinstance(x, Number) else isinstance(x, float)


def _values(*numbers: Any, as_floats: bool = False) -> list[Value]:
    dtype = np.float64 if as_floats or any(map(_is_float, numbers)) else np.int64
    return [
        x.value.to(dtype) if isinstance(x, Number) else simd.constant(x, dtype) for x in numbers
    ]


def _monotone(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """For a function whose extremes lie at those of its operands."""
    ends = [function(x, y) for x in bounds(a) for y in bounds(b)]
    ends = [-math.inf, math.inf] if any(x != x for x in ends) else ends
    return bounded(function(*_values(a, b)), min(ends), max(ends), a, b)


def _unary(name: str, x: Any, function: Callable[[float], float]) -> Any:
    """For a function that never falls."""
    (value,) = _values(x, as_floats=True)
    low, high = (float(function(float(end))) for end in bounds(x))
    return bounded(simd.elementwise(name, value), low, high, x)


def _divide(a: Any, b: Any) -> Any:
    low, high = bounds(b)
    ends = [x / y for x in bounds(a) for y in (low, high)] if low > 0 else [-math.inf, math.inf]
    return bounded(operator.truediv(*_values(a, b, as_floats=True)), min(ends), max(ends), a, b)


def _floor_divide(a: Any, b: Any) -> Any:
    if _is_float(a) or _is_float(b):
        return _unary("floor", _divide(a, b), np.floor)
    low, high = bounds(b)
    divisors = {x for x in (low, -1, 0, 1, high) if low <= x <= high}
    ends = [x // y if y else 0 for x in bounds(a) for y in divisors]
    x, y = _values(a, b)
    safe = simd.select(y.equals(0), 1, y)
    rounds_up = (x % safe).differs(0) & ((x ^ safe) < 0)
    value = simd.select(y.equals(0), 0, x // safe - rounds_up.to(np.int64))
    return bounded(value, min(ends), max(ends), a, b)


def _modulo(a: Any, b: Any) -> Any:
    if _is_float(a) or _is_float(b):
        raise UntraceableError
    rest = a - a // b * b
    return narrowed(rest, 0, bounds(b)[1] - 1) if bounds(b)[0] > 0 else rest


def _less(a: Any, b: Any) -> Any:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a_high < b_low or a_low >= b_high:
        return int(a_high < b_low)
    return Number(operator.lt(*_values(a, b)).to(np.int64), 0, 1)


def _extreme(pick: Callable[..., Any], a: Any, b: Any) -> Any:
    for small, large in (a, b), (b, a):
        if bounds(small)[1] <= bounds(large)[0]:
            return small if pick is min else large
    x, y = _values(a, b)
    low, high = map(pick, bounds(a), bounds(b))
    return bounded(simd.select(x < y if pick is min else x > y, x, y), low, high, a, b)
