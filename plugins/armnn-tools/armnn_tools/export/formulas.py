"""Sizes that come from a Python function of other sizes, for a library that has no Python.

A function that does only arithmetic is traced: it
is called with `Number`s, once for each way through its conditions. Any other, such as one that
makes a table with NumPy, is called now for every value that its arguments can have, and the
exported code looks the result up.
"""

from __future__ import annotations

import dis
import inspect
import itertools
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_core import InvalidArgumentException
from armnn_core.graph.sizes import Evaluator, choose, is_not_negative, is_open
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.numbers import Number, UntraceableError
from armnn_neon.bytecode.sizes import Sizes
from armnn_neon.bytecode.statements import at, load

if TYPE_CHECKING:
    from .writer import Writer

_MOST_PATHS = 256
_MOST_ENTRIES = 1 << 18
_MOST_TABLE_BYTES = 64 << 20
_STAND_INS: dict[Any, Any] = {min: numbers.smallest, max: numbers.largest, int: numbers.whole}
_MATH = SimpleNamespace(
    **vars(math) | {"sqrt": numbers.square_root, "gcd": numbers.greatest_divisor}
)


class TracedSizes(Sizes):
    """Its tables become constants of the writer's."""

    def __init__(self, writer: Writer) -> None:
        super().__init__({})
        self._writer = writer
        self._namespaces: dict[int, dict[str, Any]] = {}

    def _computed(self, size: Any) -> Any:
        number = super()._computed(size)
        if getattr(size, "function", None) is choose and numbers.sources_of(number):
            return numbers.narrowed(number, *self._bounds_of_choice(*size.operands))
        return number

    def _called(self, size: Any, arguments: list[Any]) -> Any:
        try:
            return _traced(partial(self._traceable(size.function), *arguments))
        except (UntraceableError, TypeError, AttributeError, ZeroDivisionError):
            return self._tabulated(size.function, size.operands)

    def _tabulated(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        index, cases = self._cases(function, operands)
        results = {case: function(*case) for case in dict.fromkeys(cases)}
        table = np.array([results[case] for case in cases])
        columns = [self._entry(x, index) for x in table.reshape(len(table), -1).T]
        return tuple(columns) if table.ndim > 1 else columns[0]

    def table(self, make: Callable[..., Any], operands: Sequence[Any], name: Any) -> Number:
        """The address of the array that `make` gives."""
        writer, arguments = self._writer, self.of(operands)
        if not any(map(_is_open, arguments)):
            return writer.constant(np.asarray(make(*arguments)))
        index, cases = self._cases(name, operands)
        offsets, longest, start = {}, b"", writer.data_bytes
        for case in dict.fromkeys(reversed(cases)):  # A table is often the start of a longer one.
            if not longest.startswith(content := np.ascontiguousarray(make(*case)).tobytes()):
                longest = content
            offsets[case] = writer.offset_of(longest)
            if writer.data_bytes - start > _MOST_TABLE_BYTES:
                raise _too_many(name, operands)
        return at(writer.data, self._entry([offsets[x] for x in cases], index))

    def _bounds_of_choice(self, condition: Any, *sides: Any) -> tuple[float, float]:
        """In a slice, `max(i + 9, 0) if i < 0 else min(i, 9)` is 0 to 9, though neither side is."""
        test: Any = (
            condition.operands[0] if getattr(condition, "function", 0) is is_not_negative else 0
        )
        match [(x, n) for x, n in getattr(test, "terms", {}).items() if x]:
            case [((atom,), 1 | -1 as sign)] if isinstance(self._known[atom].low, int):
                edge = -sign * test.terms.get((), 0)
            case _:
                return -math.inf, math.inf
        halves = (
            [(edge, math.inf), (-math.inf, edge - 1)]
            if sign > 0
            else [(-math.inf, edge), (edge + 1, math.inf)]
        )
        ends: list[float] = []
        for side, half in zip(sides, halves):
            known, narrow = self._known, numbers.narrowed(self._known[atom], *half)
            kept = {x: y for x, y in known.items() if not x.operands or not numbers.sources_of(y)}
            self._known = ChainMap(kept | {atom: narrow})
            ends += numbers.bounds(self.of([side])[0])
            self._known = known
        return min(ends), max(ends)

    def _traceable(self, function: Any) -> Any:
        """The function, and those that it calls, with built-in functions that take a `Number`."""
        if function in _STAND_INS:
            return _STAND_INS[function]
        if not isinstance(function, FunctionType) or _may_not_end(function):
            return function if function is operator.getitem else partial(_with_plain, function)
        if (names := self._namespaces.get(id(function.__globals__))) is None:
            names = self._namespaces[id(function.__globals__)] = {}
            names |= {x.__name__: stand_in for x, stand_in in _STAND_INS.items()}
            for name, x in function.__globals__.items():
                is_ours = inspect.isroutine(x) and (x.__module__ or "").startswith("armnn")
                names[name] = self._traceable(x) if is_ours else _MATH if x is math else x
        copy = FunctionType(
            function.__code__, names, None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def _cases(self, function: Any, operands: Sequence[Any]) -> tuple[Any, list[tuple[Any, ...]]]:
        """All the arguments that a call may have, and the position of this call's among them."""
        open_operands = [*dict.fromkeys(x for x in operands if is_open(x))]
        symbols = sorted({x for y in open_operands for x in y.symbols}, key=lambda x: x.serial)
        varied: Sequence[Any] = min(symbols, open_operands, key=self._count)
        if self._count(varied) > _MOST_ENTRIES:
            if sources := numbers.sources_of(*self.of(symbols)):
                raise numbers.UnboundedError(sources)
            raise _too_many(function, operands)
        index, ranges = 0, []
        for number in self.of(varied):
            low, high = numbers.bounds(number)
            index = index * (high - low + 1) + (number - low)
            ranges.append(range(low, high + 1))
        points = (dict(zip(varied, values)) for values in itertools.product(*ranges))
        if varied is symbols:
            evaluate = Evaluator(open_operands)
            points = (dict(zip(open_operands, evaluate(point))) for point in points)
        return index, [tuple([point[x] if is_open(x) else x for x in operands]) for point in points]

    def _count(self, sizes: Sequence[Any]) -> float:
        ends = list(map(numbers.bounds, self.of(sizes)))
        is_whole = all(isinstance(low, int) for low, _ in ends)
        return math.prod(high - low + 1 for low, high in ends) if is_whole else math.inf

    def _entry(self, values: Any, index: Any) -> Any:
        column = np.asarray(values)
        column = column.astype(np.float64 if column.dtype.kind == "f" else np.int64)
        value = load(self._writer.constant(column), 8 * index, column.dtype)
        ends = column.min().item(), column.max().item()
        return numbers.bounded(value.register, *ends, is_float=value.is_float)


def _is_open(x: Any) -> bool:
    return any(map(_is_open, x)) if isinstance(x, tuple) else isinstance(x, Number)


def _may_not_end(function: FunctionType) -> bool:
    """A `while` loop can go on for ever along a path that no sizes would take."""
    code = {x.offset: x for x in dis.get_instructions(function)}
    return any(
        "BACKWARD" in x.opname and code[x.argval].opname != "FOR_ITER" for x in code.values()
    )


def _with_plain(function: Callable[..., Any], *arguments: Any) -> Any:
    if _is_open(arguments):
        raise UntraceableError
    return function(*arguments)


def _traced(function: Callable[[], Any]) -> Any:
    """The code computes what every path gives, which has no effects, and selects among those."""
    paths = itertools.count()

    def after(decisions: tuple[bool, ...]) -> Any:
        if next(paths) > _MOST_PATHS:
            raise UntraceableError
        pending = iter(decisions)

        def decide(condition: Number) -> bool:
            if (decision := next(pending, None)) is None:
                raise _UndecidedError(condition)
            return decision

        token = numbers.DECIDE.set(decide)
        try:
            return function()
        except _UndecidedError as fork:
            (condition,) = fork.args
        finally:
            numbers.DECIDE.reset(token)
        return numbers.select(condition, after((*decisions, True)), after((*decisions, False)))

    return after(())


class _UndecidedError(Exception):
    pass


def _too_many(function: Any, operands: Sequence[Any]) -> InvalidArgumentException:
    names = sorted({x.name for y in operands if is_open(y) for x in y.symbols})
    name = getattr(function, "__name__", function)
    return InvalidArgumentException(
        f"a layer needs a table ({name}) for each value of {' and '.join(names)}, "
        "and those are too many; give smaller maxima, or fix some of these sizes"
    )
