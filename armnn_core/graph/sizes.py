"""Arithmetic on sizes that may be open. Every function here also takes plain integers.

`==` on sizes says whether they are spelled alike, so `size == 1` means "always 1". `<` and its
like give a condition, which `select` turns into a size. Using a condition as a bool, or a size as a
plain number, makes the program hold only for calls that give the same answer.

To type checkers a size is an `int`, so that code reads the same for fixed and open shapes.
"""

import marshal
import math
import operator
from collections.abc import Callable, Container, Iterable, Mapping
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

from . import expressions
from .expressions import (
    Expression,
    Operation,
    Polynomial,
    floor_divide,
    is_not_negative,
    is_zero,
    operation,
)

__all__ = [
    "Evaluator",
    "Values",
    "bounds",
    "ceil_divide",
    "choose",
    "computed",
    "equal",
    "floor_divide",
    "in_order",
    "is_not_negative",
    "is_open",
    "is_zero",
    "known_factor",
    "maximum",
    "minimum",
    "select",
    "typical",
]

T = TypeVar("T")

Values = Mapping[Any, int]
"""The value of each symbol at one call."""

_REMEMBERED = 512
_OPEN = (Expression, expressions.Condition)

minimum = cast(Callable[..., int], expressions.minimum)
maximum = cast(Callable[..., int], expressions.maximum)
equal = cast(Callable[[int, int], bool], expressions.equal)
bounds: Callable[[int], tuple[float, float]] = expressions.bounds


def is_open(*sizes: object) -> bool:
    """Whether any of these is an expression, or a condition on one."""
    for size in sizes:  # noqa: SIM110  (`any` takes four times as long, and all planning asks this.)
        if isinstance(size, _OPEN):
            return True
    return False


def typical(size: int) -> int:
    """A likely value, for decisions about speed alone: 1 for an open batch, 256 for other axes."""
    return max(size.typical, 1) if isinstance(size, Expression) else size


def known_factor(size: int) -> int:
    """A number that divides every value of the size."""
    return math.gcd(*size.terms.values()) if isinstance(size, Expression) else size


def ceil_divide(size: int, divisor: int) -> int:
    """For a positive divisor."""
    return (size + divisor - 1) // divisor


def select(condition: bool, if_true: int, if_false: int) -> int:
    """`if_true if condition else if_false`, without a guard."""
    if not isinstance(condition, expressions.Condition):
        return if_true if condition else if_false
    if if_true == if_false:
        return if_true
    lows, highs = zip(bounds(if_true), bounds(if_false))
    return operation(choose, (condition.indicator, if_true, if_false), (min(lows), max(highs)))


def choose(indicator: int, if_true: int, if_false: int) -> int:
    return if_true if indicator else if_false


def computed(function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)`, called anew for each set of sizes if some arguments are open.

    It is a function of a module, gives an integer of at least 0 or a (named) tuple of them, and
    never raises, not even for empty sizes. The other arguments are hashable.
    """
    result = operation(function, arguments, (0, math.inf))
    if not isinstance(result, Expression) or not isinstance(result.typical, tuple):
        return result
    items = range(len(result.typical))
    parts = [operation(operator.getitem, (result, index), (0, math.inf)) for index in items]
    return cast(T, getattr(result.typical, "_make", tuple)(parts))


def in_order(sizes: Iterable[object], known: Container[object] = ()) -> list[Expression]:
    """The expressions that `sizes` need beyond `known` ones, each after its operands.

    One with no `operands` is a symbol. One with a `function` calls that with its operands: `min`,
    `max`, `choose`, `floor_divide`, `is_not_negative`, `is_zero`, `operator.getitem`, or another,
    as from `computed`. The rest are polynomials, whose `terms` map products to coefficients.
    """
    found: set[Expression] = set()
    pending = list(sizes)
    while pending:
        if (
            isinstance(size := pending.pop(), Expression)
            and size not in found
            and size not in known
        ):
            found.add(size)
            pending += size.operands
    return sorted(found, key=lambda size: size.serial)


_INLINE: dict[object, str] = {
    min: "{0} if {0} < {1} else {1}",
    max: "{0} if {0} > {1} else {1}",
    choose: "{1} if {0} else {2}",
    floor_divide: "{0} // {1} if {1} else 0",
    is_not_negative: "1 if {0} >= 0 else 0",
    is_zero: "0 if {0} else 1",
    operator.getitem: "{0}[{1}]",
}


class Evaluator:
    """`Evaluator(sizes)(values)` lists the value of each size. What they share is computed once."""

    def __init__(self, sizes: Iterable[int]) -> None:
        self.sizes = results = list(sizes)
        """For a backend that turns them into code of its own. Open ones are not pickled."""
        ordered = in_order(results)
        self.symbols = tuple(size for size in ordered if not size.operands)
        """Those that it reads from `values`."""
        self._plain = None if ordered else results
        self._function = _linked(*_compiled(ordered, results)) if ordered else None

    def __call__(self, values: Values) -> list[int]:
        return self._function(values) if self._function else list(self._plain or ())

    def __getstate__(self) -> dict[str, Any]:
        if not (function := self._function):
            return vars(self)
        objects = {name: x for name, x in function.__globals__.items() if name[0] == "x"}
        objects |= {x: y.__wrapped__ for x, y in function.__globals__.items() if x[0] == "f"}
        return vars(self) | {"sizes": [], "_function": (marshal.dumps(function.__code__), objects)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if saved := state["_function"]:
            self._function = _linked(marshal.loads(saved[0]), saved[1])


def _linked(code: CodeType, objects: dict[str, Any]) -> Callable[[Values], list[int]]:
    """Its functions remember their results: from one call to the next, most sizes stay the same."""
    functions = {x: lru_cache(_REMEMBERED)(y) for x, y in objects.items() if x[0] == "f"}
    return FunctionType(code, objects | functions)


def _compiled(ordered: list[Expression], results: list[int]) -> tuple[CodeType, dict[str, Any]]:
    """One Python function of straight-line code. Nothing from a model's file is in its text."""
    names = {size: f"s{index}" for index, size in enumerate(ordered)}
    objects: dict[str, Any] = {}
    functions: dict[object, str] = {}

    def passed(value: object) -> str:
        objects[name := f"x{len(objects)}"] = value
        return name

    def name_of(x: Any) -> str:
        return names[x] if isinstance(x, Expression) else str(x) if type(x) is int else passed(x)

    def spelled(size: Expression) -> str:
        if isinstance(size, Polynomial):
            return size.spelled(name_of)
        if not isinstance(size, Operation):
            return f"values[{passed(size)}]"
        operands = list(map(name_of, size.operands))
        if size.function in _INLINE:
            return _INLINE[size.function].format(*operands)
        name = functions.setdefault(size.function, f"f{len(functions)}")
        objects[name] = size.function
        return f"{name}({', '.join(operands)})"

    lines = [f"{names[size]} = {spelled(size)}" for size in ordered]
    lines.append(f"return [{', '.join(map(name_of, results))}]")
    module = compile("\n ".join(["def evaluate(values):", *lines]), "<sizes>", "exec")
    return next(x for x in module.co_consts if isinstance(x, CodeType)), objects
