"""Open sizes: integer expressions over the dimensions that are known only at a call.

An expression is a polynomial over atoms. An atom is a symbol, or a function of other sizes, such
as a floor division. Each is made once in its `Scope`, so `==` and `hash` are structural and cheap:
`n + n == 2 * n`, but `n == 1` is False whatever `n` turns out to be.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

if TYPE_CHECKING:
    from .scope import Scope

Size: TypeAlias = "int | Expression"
Bounds: TypeAlias = tuple[float, float]
_Terms: TypeAlias = "dict[tuple[Expression, ...], int]"
"""The coefficient of each product of atoms. That of the empty product is the constant."""

LARGEST_SYMBOL = 2**31 - 1
_by_serial = operator.attrgetter("serial")


def _arithmetic(function: Callable[[Size, Size], Size], on_floats: Any, swap: bool = False) -> Any:
    """An operator that remembers its results: the blocks of a network repeat their arithmetic."""

    def method(self: Expression, other: Any) -> Any:
        if type(other) is not int and not isinstance(other, (int, Expression)):
            if isinstance(other, float):
                return on_floats(other, int(self)) if swap else on_floats(int(self), other)
            if getattr(other, "ndim", 0) or not isinstance(other, SupportsIndex):
                return NotImplemented
            other = operator.index(other)
        key = (function, other, self) if swap else (function, self, other)
        if (result := self.scope.results.get(key)) is None:
            result = self.scope.results[key] = function(*key[1:])
        return result

    return method


def _add(a: Size, b: Size) -> Size:
    terms = dict(_terms(a))
    for product, factor in _terms(b).items():
        terms[product] = terms.get(product, 0) + factor
    return _polynomial(terms)


def _subtract(a: Size, b: Size) -> Size:
    return _add(a, b * -1)


def _multiply(a: Size, b: Size) -> Size:
    terms: _Terms = {}
    for (left, m), (right, n) in itertools.product(_terms(a).items(), _terms(b).items()):
        product = tuple(sorted(left + right, key=_by_serial)) if left and right else left + right
        terms[product] = terms.get(product, 0) + m * n
    return _polynomial(terms)


def floor_divide(a: int, b: int) -> int:
    """A size divided by an empty one is 0, so that evaluating never fails."""
    return a // b if b else 0


def _divide(a: Size, b: Size) -> Size:
    if isinstance(b, int):
        return _divide_by_number(a, b) if b > 0 else _divide_by_number(-a, -b) if b else 0
    if (quotient := _exact_quotient(a, b)) is not None:
        return quotient
    low, high = bounds(a)
    if low >= 0 and b.bounds[0] >= 0:
        return operation(floor_divide, (a, b), (0, high))
    return operation(floor_divide, (a, b), (-max(-low, high), max(-low, high)))


def _divide_by_number(a: Size, divisor: int) -> Size:
    """Whole multiples leave the division, so (n + 2 - 3) // 2 + 1 becomes (n + 1) // 2."""
    whole = _polynomial({product: n // divisor for product, n in _terms(a).items()})
    terms = {product: n % divisor for product, n in _terms(a).items() if n % divisor}
    common = math.gcd(divisor, *(n for product, n in terms.items() if product))
    rest, divisor = _polynomial({x: n // common for x, n in terms.items()}), divisor // common
    low, high = bounds(rest)
    low, high = (x // divisor if abs(x) != math.inf else x for x in (low, high))
    if low == high:
        return whole + int(low)
    shift = _terms(rest).get((), 0)
    inner = rest - shift
    if isinstance(inner, Operation) and inner.function is floor_divide:
        numerator, first = inner.operands
        if isinstance(first, int):
            return whole + (numerator + shift * first) // (first * divisor)
    return whole + operation(floor_divide, (rest, divisor), (low, high))


def _exact_quotient(a: Size, b: Expression) -> Size | None:
    """Long division of polynomials, if it leaves nothing over."""

    def leading(size: Size) -> tuple[tuple[Expression, ...], int]:
        return max(_terms(size).items(), key=lambda x: (len(x[0]), [*map(_by_serial, x[0][::-1])]))

    divisor, scale = leading(b)
    quotient: Size = 0
    while a != 0:
        product, factor = leading(a)
        rest = list(product)
        for atom in divisor:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % scale:
            return None
        term = _polynomial({tuple(rest): factor // scale})
        a, quotient = a - term * b, quotient + term
    return quotient


def _modulo(a: Size, b: Size) -> Size:
    rest = a - a // b * b
    if isinstance(rest, Expression) and isinstance(b, int) and b > 0:
        rest.bounds = max(rest.bounds[0], 0), min(rest.bounds[1], b - 1)
    return rest


class Expression:
    """A size that is not a plain number.

    `+`, `-`, `*`, `//` and `%` give sizes, and `<` and its like give a `Condition`. Any use as a
    plain number pins it: the program then holds for this value only.
    """

    __slots__ = ("bounds", "operands", "sample", "scope", "serial", "symbols", "terms", "typical")

    scope: Scope
    terms: _Terms
    operands: tuple[Any, ...]
    """What it is computed from."""
    symbols: frozenset[Symbol]
    sample: Any
    """Its value at the call that the program is made for; None if it depends on data."""
    typical: Any
    """Its value for the purpose of tuning. It does not depend on that call."""

    def __init__(self, scope: Scope, operands: tuple[Any, ...], bounds: Bounds) -> None:
        self.scope, self.operands, self.bounds = scope, operands, bounds
        self.serial = scope.count = scope.count + 1
        inner = [x for x in operands if isinstance(x, Expression)]
        if inner:
            self.symbols = inner[0].symbols
            for x in inner[1:]:
                self.symbols = (
                    self.symbols if x.symbols <= self.symbols else self.symbols | x.symbols
                )
            self.typical = self.compute(lambda x: x.typical)
            known = all(x.sample is not None for x in inner)
            self.sample = self.compute(lambda x: x.sample) if known else None

    def compute(self, value_of: Callable[[Expression], Any]) -> Any:
        """Its value, given those of its operands."""
        raise NotImplementedError

    __add__, __radd__ = (_arithmetic(_add, operator.add, swap) for swap in (False, True))
    __sub__, __rsub__ = (_arithmetic(_subtract, operator.sub, swap) for swap in (False, True))
    __mul__, __rmul__ = (_arithmetic(_multiply, operator.mul, swap) for swap in (False, True))
    __floordiv__ = _arithmetic(_divide, operator.floordiv)
    __rfloordiv__ = _arithmetic(_divide, operator.floordiv, swap=True)
    __mod__, __rmod__ = (_arithmetic(_modulo, operator.mod, swap) for swap in (False, True))

    def __neg__(self) -> Size:
        return self * -1

    def __divmod__(self, other: Size) -> tuple[Size, Size]:
        return self // other, self % other

    def __truediv__(self, other: float) -> float:
        return int(self) / other

    def __rtruediv__(self, other: float) -> float:
        return other / int(self)

    def __ge__(self, other: Size) -> Condition | bool:
        return _at_least_zero(self - other)

    def __gt__(self, other: Size) -> Condition | bool:
        return (
            _at_least_zero(self - other - 1)
            if isinstance(other, int | Expression)
            else int(self) > other
        )

    def __le__(self, other: Size) -> Condition | bool:
        return _at_least_zero(other - self)

    def __lt__(self, other: Size) -> Condition | bool:
        return (
            _at_least_zero(other - self - 1)
            if isinstance(other, int | Expression)
            else int(self) < other
        )

    def __bool__(self) -> bool:
        return not equal(self, 0)

    def __index__(self) -> int:
        return self.scope.pin(self)

    def __repr__(self) -> str:
        return "?"

    def __deepcopy__(self, _: object) -> Expression:
        return self


class Symbol(Expression):
    """An open dimension of an input or, with no `sample`, a size that a run computes."""

    __slots__ = ("name",)

    def __init__(self, scope: Scope, name: str, sample: int | None, typical: int, bounds: Bounds):
        super().__init__(scope, (), bounds)
        self.name, self.sample, self.typical = name, sample, typical
        self.symbols, self.terms = frozenset([self]), {(self,): 1}


class Polynomial(Expression):
    """A sum of products of atoms."""

    __slots__ = ()

    def __init__(self, scope: Scope, terms: _Terms) -> None:
        self.terms = terms
        low: float = 0
        high: float = 0
        for product, factor in terms.items():
            least: float = factor
            most: float = factor
            for atom in product:
                ends = [x * y if x and y else 0 for x in (least, most) for y in atom.bounds]
                least, most = min(ends), max(ends)
            low, high = low + least, high + most
        super().__init__(scope, tuple({x: None for product in terms for x in product}), (low, high))

    def compute(self, value_of: Callable[[Expression], Any]) -> int:
        return sum([math.prod(map(value_of, xs), start=n) for xs, n in self.terms.items()])

    def spelled(self, name_of: Callable[[Expression], str]) -> str:
        """As Python, with the constant last."""
        parts = (
            "*".join([*[str(factor)] * (factor != 1 or not product), *map(name_of, product)])
            for product, factor in sorted(self.terms.items(), key=lambda term: not term[0])
        )
        return " + ".join(parts).replace("+ -", "- ")


class Operation(Expression):
    """A function of sizes, and of other hashable values."""

    __slots__ = ("function",)

    def __init__(
        self, scope: Scope, function: Callable[..., Any], operands: tuple[Any, ...], bounds: Bounds
    ):
        self.function, self.terms = function, {(self,): 1}
        super().__init__(scope, operands, bounds)

    def compute(self, value_of: Callable[[Expression], Any]) -> Any:
        operands = [value_of(x) if isinstance(x, Expression) else x for x in self.operands]
        return self.function(*operands)


class Condition:
    """Whether something holds of open sizes. `&` and `|` combine conditions, also with bools.

    Its truth is that of the sample, and asking for it records a guard.
    """

    __slots__ = ("indicator", "sides")

    def __init__(self, indicator: Expression, sides: tuple[Size, Size] | None = None) -> None:
        self.indicator = indicator
        """1 where it holds, and else 0."""
        self.sides = sides
        """The two sizes that it says are equal, if that is what it says."""

    def __bool__(self) -> bool:
        return self.indicator.scope.decide(self)

    def __and__(self, other: Condition | bool) -> Condition | bool:
        return _condition(minimum(self.indicator, indicator(other)))

    def __or__(self, other: Condition | bool) -> Condition | bool:
        return _condition(maximum(self.indicator, indicator(other)))

    __rand__, __ror__ = __and__, __or__


def _terms(size: Size) -> _Terms:
    return size.terms if isinstance(size, Expression) else {(): size}


def _polynomial(terms: _Terms) -> Size:
    terms = {product: factor for product, factor in terms.items() if factor}
    if not (first := next(filter(None, terms), None)):
        return int(terms.get((), 0))
    if len(terms) == len(first) == terms[first] == 1:
        return first[0]
    scope = first[0].scope
    if (known := scope.results.get(key := frozenset(terms.items()))) is None:
        known = scope.results[key] = Polynomial(scope, terms)
    return known


def operation(function: Callable[..., Any], operands: tuple[Any, ...], bounds: Bounds) -> Any:
    """The atom `function(*operands)`, or its value if no operand is open."""
    for x in operands:
        if isinstance(x, Expression):
            if (known := x.scope.results.get(key := (function, operands))) is None:
                known = x.scope.results[key] = Operation(x.scope, function, operands, bounds)
            return known
    return function(*operands)


def bounds(size: Size) -> Bounds:
    """No value of the size lies outside these."""
    return size.bounds if isinstance(size, Expression) else (size, size)


def minimum(first: Size, *others: Size) -> Size:
    """As `min`, without a guard."""
    for other in others:
        first = _extreme(min, first, other)
    return first


def maximum(first: Size, *others: Size) -> Size:
    """As `max`, without a guard."""
    for other in others:
        first = _extreme(max, first, other)
    return first


def _extreme(pick: Callable[..., Any], a: Size, b: Size) -> Size:
    if not isinstance(a, Expression):
        if not isinstance(b, Expression):
            return pick(a, b)
        a, b = b, a
    key = (pick, a, b)
    if (known := a.scope.results.get(key)) is None:
        known = a.scope.results[key] = _new_extreme(pick, a, b)
    return known


def _new_extreme(pick: Callable[..., Any], a: Expression, b: Size) -> Size:
    for small, large in (a, b), (b, a):
        if _is_surely_at_most(small, large):
            return small if pick is min else large
    low, high = map(pick, a.bounds, bounds(b))
    ordered = (b, a) if isinstance(b, Expression) and b.serial < a.serial else (a, b)
    return operation(pick, ordered, (low, high))


def _is_surely_at_most(a: Size, b: Size) -> bool:
    return (
        bounds(a)[1] <= bounds(b)[0]
        or (isinstance(a, Operation) and a.function is min and b in a.operands)
        or (isinstance(b, Operation) and b.function is max and a in b.operands)
        or (isinstance(a, Expression) and isinstance(b, Expression) and bounds(b - a)[0] >= 0)
    )


def is_not_negative(value: int) -> int:
    return int(value >= 0)


def is_zero(value: int) -> int:
    return int(value == 0)


def _at_least_zero(size: Size) -> Condition | bool:
    low, high = bounds(size)
    if low >= 0 or high < 0:
        return low >= 0
    return Condition(operation(is_not_negative, (size,), (0, 1)))


def equal(a: Size, b: Size) -> Condition | bool:
    """Whether two sizes have the same value, where `==` says whether they are spelled alike."""
    if a == b or not (isinstance(a, Expression) or isinstance(b, Expression)):
        return a == b
    difference = a - b
    low, high = bounds(difference)
    if low > 0 or high < 0:
        return False
    if next(factor for product, factor in _terms(difference).items() if product) < 0:
        difference = -difference
    return Condition(operation(is_zero, (difference,), (0, 1)), (a, b))


def indicator(condition: Condition | bool) -> Size:
    """1 where the condition holds, and else 0."""
    return condition.indicator if isinstance(condition, Condition) else int(condition)


def _condition(indicator: Size) -> Condition | bool:
    return Condition(indicator) if isinstance(indicator, Expression) else bool(indicator)
