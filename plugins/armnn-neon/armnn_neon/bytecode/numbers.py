"""Numbers that bytecode computes, each with bounds that hold for every call.

The bounds size the memory of a library. With a length of 1 to 512, `4 * 384 * length` is at
most 786,432, and `length > 600` is plain `False`, for which no code is written.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import reduce
from typing import Any

import numpy as np

from armnn_neon.bytecode.assembler import assembler
from armnn_neon.kernels.opcodes import Op

INT64 = -(2**63), 2**63 - 1
LARGE = 2**24
"""From here on, a size that depends on data is taken to have no useful bound."""

DECIDE: ContextVar[Callable[[Number], bool]] = ContextVar("decide")
"""While a formula is traced: which way it goes at a condition."""

_MONOTONE: dict[Any, tuple[Op, Op]] = {
    operator.add: (Op.ADD, Op.FLOAT_ADD),
    operator.sub: (Op.SUBTRACT, Op.FLOAT_SUBTRACT),
    operator.mul: (Op.MULTIPLY, Op.FLOAT_MULTIPLY),
}


class UntraceableError(Exception):
    """A function needs a plain number where only the running code will have one."""


class UnboundedError(Exception):
    """Some size that depends on data needs a smaller bound."""

    def __init__(self, sources: frozenset[Any]) -> None:
        self.sources = sources


class Number:
    """An int64 or float64 with Python's arithmetic. Comparisons give 0 or 1; `x // 0` is 0."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(
        self,
        register: int,
        low: Any = INT64[0],
        high: Any = INT64[1],
        sources: Iterable[Any] = (),
        is_float: bool = False,
    ) -> None:
        self.register, self.low, self.high, self.is_float = register, low, high, is_float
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

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return 0 - self

    def __truediv__(self, other: Any) -> Any:
        return _divide(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(other, self)

    def __floordiv__(self, other: Any) -> Any:
        return self if _is(other, 1) else floor_divide(self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return floor_divide(other, self)

    def __mod__(self, other: Any) -> Any:
        return _modulo(self, other)

    def __rmod__(self, other: Any) -> Any:
        return _modulo(other, self)

    def __lt__(self, other: Any) -> Any:
        return _less(self, other)

    def __gt__(self, other: Any) -> Any:
        return _less(other, self)

    def __le__(self, other: Any) -> Any:
        return _at_most(self, other)

    def __ge__(self, other: Any) -> Any:
        return _at_most(other, self)

    def __eq__(self, other: object) -> Any:
        return _equal(self, other)

    def __ne__(self, other: object) -> Any:
        return 1 - (self == other)

    def __round__(self) -> Any:
        return whole(_unary(Op.RINT, self, np.rint)) if self.is_float else self

    def __bool__(self) -> bool:
        return self.low > 0 or self.high < 0 or DECIDE.get()(self)

    def __index__(self) -> int:
        raise UntraceableError

    __radd__, __rmul__ = __add__, __mul__


def bounds(x: Any) -> tuple[Any, Any]:
    return (x.low, x.high) if isinstance(x, Number) else (x, x)


def sources_of(*numbers: Any) -> frozenset[Any]:
    return frozenset().union(*(x.sources for x in numbers if isinstance(x, Number)))


def register_of(x: Any) -> int:
    if isinstance(x, Number):
        return x.register
    word = struct.unpack("q", struct.pack("d", x))[0] if _is_float(x) else int(x)
    return assembler().constant(word)


def any_float(register: int) -> Number:
    return Number(register, -math.inf, math.inf, is_float=True)


def bounded(register: int, low: Any, high: Any, *operands: Any, is_float: bool = False) -> Any:
    """The value, computed from `operands`. It is a plain number if the bounds leave no choice."""
    sources = sources_of(*operands)
    if is_float:
        low, high = (y if math.isnan(x) else x for x, y in ((low, -math.inf), (high, math.inf)))
        return float(low) if low == high else Number(register, low, high, sources, True)
    if (low < INT64[0] or high > INT64[1]) and sources:
        raise UnboundedError(sources)  # Data could make it overflow.
    if low == high:
        return int(low)
    low, high = (int(min(max(end, INT64[0]), INT64[1])) for end in (low, high))
    return Number(register, low, high, sources)


def unbounded(x: Any) -> Any:
    """The same number, for arithmetic whose result is never a size."""
    if not isinstance(x, Number):
        return x
    return any_float(x.register) if x.is_float else Number(x.register)


def narrowed(x: Any, low: float, high: float) -> Any:
    """The same number, where it is known to lie within these bounds too."""
    if not isinstance(x, Number) or max(x.low, low) > min(x.high, high):
        return x
    return bounded(x.register, max(x.low, low), min(x.high, high), x, is_float=x.is_float)


def between(x: Any, *others: Any) -> Any:
    """The same integer, where it is known to lie within the bounds that the others span."""
    lows, highs = zip(*map(bounds, others))
    return bounded(register_of(x), min(lows), max(highs), *others)


def is_within(x: Any, low: float, high: float) -> Any:
    """A NaN is not."""
    if isinstance(x, Number) and x.is_float:
        tests = (_registers(a, b, as_floats=True) for a, b in ((low, x), (x, high)))
        return all_of(Number(assembler().compute(Op.FLOAT_AT_MOST, *y), 0, 1) for y in tests)
    return all_of([x >= low, x <= high])


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if not isinstance(condition, Number):
        return chosen if condition else otherwise
    if isinstance(chosen, tuple):
        items = [select(condition, *pair) for pair in zip(chosen, otherwise, strict=True)]
        return getattr(chosen, "_make", tuple)(items)
    lows, highs = zip(bounds(chosen), bounds(otherwise))
    test = register_of(condition != 0 if condition.is_float else condition)
    register = assembler().compute(Op.SELECT, test, *_registers(chosen, otherwise))
    is_float = _is_float(chosen, otherwise)
    return bounded(register, min(lows), max(highs), chosen, otherwise, is_float=is_float)


def smallest(*numbers: Any) -> Any:
    return reduce(lambda a, b: _extreme(min, a, b), numbers if len(numbers) > 1 else numbers[0])


def largest(*numbers: Any) -> Any:
    return reduce(lambda a, b: _extreme(max, a, b), numbers if len(numbers) > 1 else numbers[0])


def all_of(conditions: Iterable[Any]) -> Any:
    return smallest([1, *conditions])


def whole(x: Any) -> Any:
    """As `int`."""
    if not isinstance(x, Number) or not x.is_float:
        return x if isinstance(x, Number) else int(x)
    low, high = (int(min(max(end, INT64[0]), INT64[1])) for end in bounds(x))
    return bounded(assembler().compute(Op.TO_INTEGER, x.register), low, high, x)


def as_float(x: Any) -> Any:
    if not isinstance(x, Number) or x.is_float:
        return x if isinstance(x, Number) else float(x)
    register = assembler().compute(Op.TO_FLOAT, x.register)
    return Number(register, float(x.low), float(x.high), x.sources, True)


def square_root(x: Any) -> Any:
    return _unary(Op.SQRT, x, lambda end: math.sqrt(max(end, 0)))


def floor_divide(a: Any, b: Any) -> Any:
    if _is_float(a, b):
        return _unary(Op.FLOOR, _divide(a, b), np.floor)
    low, high = bounds(b)
    divisors = {x for x in (low, -1, 0, 1, high) if low <= x <= high}
    ends = [x // y if y else 0 for x in bounds(a) for y in divisors]
    register = assembler().compute(Op.FLOOR_DIVIDE, *_registers(a, b))
    return bounded(register, min(ends), max(ends), a, b)


def greatest_divisor(a: Any, b: Any) -> Any:
    """As `math.gcd`, if the first is small and positive, like a number of threads."""
    low, high = bounds(a)
    if low < 1 or high > 256:
        raise UntraceableError
    return largest([select(all_of([a % x == 0, b % x == 0]), x, 1) for x in range(1, high + 1)])


def _is(x: Any, integer: int) -> bool:
    return isinstance(x, int) and x == integer


def _is_float(*numbers: Any) -> bool:
    return any(x.is_float if isinstance(x, Number) else isinstance(x, float) for x in numbers)


def _registers(*numbers: Any, as_floats: bool = False) -> list[int]:
    """If one is a float, all become floats."""
    as_floats = as_floats or _is_float(*numbers)
    return [register_of(as_float(x) if as_floats else x) for x in numbers]


def _monotone(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """For a function whose extremes lie at those of its operands."""
    ends, is_float = [function(x, y) for x in bounds(a) for y in bounds(b)], _is_float(a, b)
    ends = [-math.inf, math.inf] if any(x != x for x in ends) else ends
    register = assembler().compute(_MONOTONE[function][is_float], *_registers(a, b))
    return bounded(register, min(ends), max(ends), a, b, is_float=is_float)


def _unary(op: Op, x: Any, function: Callable[[float], float]) -> Any:
    """For a function that never falls."""
    low, high = (float(function(float(end))) for end in bounds(x))
    register = assembler().compute(op, *_registers(x, as_floats=True))
    return bounded(register, low, high, x, is_float=True)


def _divide(a: Any, b: Any) -> Any:
    low, high = bounds(b)
    ends = [x / y for x in bounds(a) for y in (low, high)] if low > 0 else [-math.inf, math.inf]
    register = assembler().compute(Op.FLOAT_DIVIDE, *_registers(a, b, as_floats=True))
    return bounded(register, min(ends), max(ends), a, b, is_float=True)


def _modulo(a: Any, b: Any) -> Any:
    if _is_float(a, b):
        raise UntraceableError
    rest = a - a // b * b
    return narrowed(rest, 0, bounds(b)[1] - 1) if bounds(b)[0] > 0 else rest


def _less(a: Any, b: Any) -> Any:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a_high < b_low or a_low >= b_high:
        return int(a_high < b_low)
    return _compared(Op.FLOAT_LESS if _is_float(a, b) else Op.LESS, a, b)


def _at_most(a: Any, b: Any) -> Any:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a_high <= b_low or a_low > b_high:
        return int(a_high <= b_low)
    return _compared(Op.FLOAT_AT_MOST if _is_float(a, b) else Op.AT_MOST, a, b)


def _equal(a: Number, b: Any) -> Any:
    if a is b:
        return 1
    if _is_float(a, b) or a.high < bounds(b)[0] or a.low > bounds(b)[1]:
        return all_of([a <= b, a >= b])
    return _compared(Op.EQUAL, a, b)


def _compared(op: Op, a: Any, b: Any) -> Number:
    return Number(assembler().compute(op, *_registers(a, b)), 0, 1)


def _extreme(pick: Callable[..., Any], a: Any, b: Any) -> Any:
    for small, large in (a, b), (b, a):
        if bounds(small)[1] <= bounds(large)[0]:
            return small if pick is min else large
    low, high = map(pick, bounds(a), bounds(b))
    if _is_float(a, b):
        return narrowed(select(a < b if pick is min else a > b, a, b), low, high)
    register = assembler().compute(Op.MINIMUM if pick is min else Op.MAXIMUM, *_registers(a, b))
    return bounded(register, low, high, a, b)
