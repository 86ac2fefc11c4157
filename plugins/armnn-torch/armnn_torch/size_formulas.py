"""The formulas in which PyTorch writes sizes and its assumptions about them.

A file has them as text: SymPy's `Mul(Integer(2), Symbol('s0'))`, or Python's
`L['x'].size()[0] % 2 == 0`. The text is parsed into a tree of the functions below, and never run.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from armnn_core import ParseException
from armnn_core.compiler.parsing import equal, maximum, minimum, select


def negated(condition: bool) -> bool:
    return select(condition, 0, 1) > 0


def _folding(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and 0 <= exponent <= 8:
        return math.prod([base] * exponent)
    return float(base) ** float(exponent)


def _equal(a: Any, b: Any) -> bool:
    return float(a) == float(b) if isinstance(a, float) or isinstance(b, float) else equal(a, b)


# Each function's names: Python's for a node of its syntax or for a call, and SymPy's.
_SPELLINGS: dict[str, Callable[..., Any]] = {
    "Add": _folding(operator.add),
    "Sub": operator.sub,
    "Mult Mul": _folding(operator.mul),
    "Div IntTrueDiv FloatTrueDiv Rational": lambda a, b: float(a) / float(b),
    "FloorDiv CleanDiv": operator.floordiv,
    "CeilDiv": lambda a, b: -(-a // b),
    "Mod PythonMod": operator.mod,
    "Pow PowByNatural FloatPow": _power,
    "USub": operator.neg,
    "abs Abs": lambda x: maximum(x, -x),
    "max Max sym_max": maximum,
    "min Min sym_min": minimum,
    "float ToFloat sym_float": float,
    "int trunc TruncToInt sym_int": int,
    "floor FloorToInt": math.floor,
    "ceil ceiling CeilToInt": math.ceil,
    "round RoundToInt": lambda x: round(float(x)),
    "sqrt _sym_sqrt OpaqueUnaryFn_sqrt": math.sqrt,
    "Integer Identity": lambda x: x,
    "Eq": _equal,
    "NotEq Ne": lambda a, b: negated(_equal(a, b)),
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "And BitAnd": _folding(operator.and_),
    "Or BitOr": _folding(operator.or_),
    "Not sym_not": negated,
    "IfExp sym_ite": select,
}
_FUNCTIONS = {name: function for names, function in _SPELLINGS.items() for name in names.split()}


@dataclass(frozen=True)
class Formula:
    """A function of other formulas and numbers or, with no `operands`, a symbol."""

    name: str
    operands: tuple[Formula | float, ...] = ()
    text: str = ""
    """How to show a condition to the user."""

    def __str__(self) -> str:
        if self.text or not self.operands:
            return self.text or self.name
        if sign := {"Add": " + ", "Mul": "*"}.get(self.name):
            return sign.join(map(str, self.operands))
        return f"{self.name}({', '.join(map(str, self.operands))})"

    @property
    def symbols(self) -> set[str]:
        inner = (x.symbols for x in self.operands if isinstance(x, Formula))
        return set().union(*inner) if self.operands else {self.name}

    @property
    def is_known(self) -> bool:
        """Whether `value_of` has all of its functions."""
        inner = (x.is_known for x in self.operands if isinstance(x, Formula))
        return not self.operands or (self.name in _FUNCTIONS and all(inner))


def value_of(formula: Formula | float, symbols: Mapping[str, int]) -> Any:
    """A number, an open size or a condition. Floats pin the sizes that they are made from."""
    if not isinstance(formula, Formula):
        return formula
    if not formula.operands:
        return symbols[formula.name]
    return _FUNCTIONS[formula.name](*(value_of(x, symbols) for x in formula.operands))


@functools.lru_cache(4096)
def parse(text: str) -> Formula | float:
    """Whatever is neither a number nor a function, such as `L['x'].size()[0]`, is a symbol."""
    try:
        return _formula(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ParseException(f"{text[:200]!r} is not a formula of sizes") from None


def _formula(node: ast.expr) -> Formula | float:
    def applied(function: object, *operands: ast.expr) -> Formula:
        name = function if isinstance(function, str) else type(function).__name__
        return Formula(name, tuple(map(_formula, operands)))

    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return Formula(name)
        case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
            return float(digits)
        case ast.Call(ast.Name("Integer"), [operand]):
            return _formula(operand)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math" | "torch"), name), [_, *_]):
            return applied(name, *node.args)
        case ast.BinOp(left, function, right):
            return applied(function, left, right)
        case ast.UnaryOp(function, operand):
            return applied(function, operand)
        case ast.BoolOp(function, operands):
            return applied(function, *operands)
        case ast.IfExp(condition, if_true, if_false):
            return applied(node, condition, if_true, if_false)
        case ast.Compare(first, functions, others):
            return Formula("And", tuple(map(applied, functions, [first, *others], others)))
    return Formula(ast.unparse(node))


def solved(formula: Formula, size: int, symbols: Mapping[str, int]) -> dict[str, int]:
    """The symbol's value at which `a * symbol + b` is nearest to `size`, if it has none yet."""
    if len(missing := formula.symbols - symbols.keys()) != 1 or not formula.is_known:
        return {}
    (name,) = missing
    offset, once = (value_of(formula, {**symbols, name: trial}) for trial in (0, 1))
    return {name: (size - offset) // (once - offset)} if once != offset else {}
