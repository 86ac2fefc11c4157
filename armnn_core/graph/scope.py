"""The symbols of one program, and what it assumes of them."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..exceptions import ParseException
from .expressions import LARGEST_SYMBOL, Bounds, Condition, Expression, Size, Symbol, equal

TYPICAL_SIZE = 256


class DependsOnData(ParseException):
    """A rule asked for the value of a size that only a run can tell."""

    names: tuple[str, ...] = ()
    """The small inputs whose values would tell it, if there are such."""


@dataclass
class Assumptions:
    """What the layers of one graph require of sizes."""

    conditional: bool = False
    """Whether the graph may not run at all, so that what it requires cannot be a guard."""
    checks: list[tuple[Expression, str]] = field(default_factory=list)
    """Indicators that a run must find to be 1, each with the problem if it does not."""
    granted: set[Expression] = field(default_factory=set)
    simpler: dict[Expression, Size] = field(default_factory=dict)
    """Sizes that are required to equal a simpler one."""


class Scope:
    """Decisions follow the sample, the sizes of the call that the program is made for.

    Each leaves a guard, and a call that breaks a guard needs another program.
    """

    def __init__(self) -> None:
        self.results: dict[Hashable, Any] = {}
        """Each expression, and each result of arithmetic on them."""
        self.count = 0
        self.token = os.urandom(8)
        """What the pickles of a stored model know it by."""
        self.guards: dict[Expression, int] = {}
        """The value that each of these must have."""
        self.pins: dict[Expression, str] = {}
        """The sizes that a guard ties to one value, each with the `subject` that asked."""
        self.origins: dict[Symbol, tuple[str, ...]] = {}
        """For a size from data: the small inputs that it is computed from, if that is all."""
        self.subject: object = ""
        self.assumptions = Assumptions()

    def symbol(
        self,
        name: str,
        sample: int | None = None,
        *,
        typical: int = TYPICAL_SIZE,
        bounds: Bounds = (0, LARGEST_SYMBOL),
    ) -> Symbol:
        return Symbol(self, name, sample, int(min(typical, bounds[1])), bounds)

    def pin(self, size: Expression) -> int:
        if (value := self._sample(size)) != value:  # No guard can be kept by a NaN.
            for symbol in size.symbols:
                self.pin(symbol)
            return value
        self.guards[size] = value
        self.pins.setdefault(size, str(self.subject))
        return value

    def decide(self, condition: Condition) -> bool:
        if condition.indicator in self.assumptions.granted:
            return True
        self.guards[condition.indicator] = holds = self._sample(condition.indicator)
        return bool(holds)

    def assume(self, condition: Condition, problem: str) -> bool:
        """Require a condition. False if it is known to fail, which makes the call invalid."""
        assumptions, indicator = self.assumptions, condition.indicator
        if indicator in assumptions.granted:
            return True
        if indicator.sample is None or assumptions.conditional:
            assumptions.checks.append((indicator, problem))
        elif not self.decide(condition):
            return False
        assumptions.granted.add(indicator)
        if condition.sides:
            simple, intricate = sorted(condition.sides, key=_intricacy)
            if isinstance(intricate, Expression) and _from_data(simple) <= _from_data(intricate):
                assumptions.simpler[intricate] = simple
        return True

    def knows_equal(self, a: Size, b: Size) -> bool:
        same = equal(a, b)
        return same.indicator in self.assumptions.granted if isinstance(same, Condition) else same

    @contextmanager
    def conditionally(self) -> Iterator[Assumptions]:
        """While a branch or a loop's body is built."""
        outer = self.assumptions
        self.assumptions = Assumptions(True, [], set(outer.granted), dict(outer.simpler))
        try:
            yield self.assumptions
        finally:
            self.assumptions = outer

    def _sample(self, size: Expression) -> int:
        if size.sample is None:
            symbols = _from_data(size)
            names = ", ".join(sorted({symbol.name for symbol in symbols}))
            error = DependsOnData(
                f"{self.subject or 'a layer'} needs the value of a size that depends on data "
                f"({names}), which is not supported"
            )
            if symbols <= self.origins.keys():
                error.names = tuple(sorted({x for symbol in symbols for x in self.origins[symbol]}))
            raise error
        return size.sample


def holds(condition: object, problem: str) -> bool:
    """Whether a requirement is met, as far as can be told now. If not, the caller raises.

    A condition on open sizes becomes a guard, or a check that raises `problem` during a run.
    """
    if isinstance(condition, Condition):
        return condition.indicator.scope.assume(condition, problem)
    return bool(condition)


def settled(condition: bool) -> bool:
    """The condition as a guard, for a simpler graph. One that depends on data stays open."""
    if isinstance(condition, Condition) and condition.indicator.sample is None:
        return condition.indicator in condition.indicator.scope.assumptions.granted or condition
    return bool(condition)


def simpler(a: Size, b: Size) -> Size:
    """Of two sizes with the same value, the one to go on with."""
    return min(a, b, key=_intricacy)


def _intricacy(size: Size) -> tuple[int, int, int]:
    if not isinstance(size, Expression):
        return (0, 0, 0)
    functions = sum(bool(x.operands) for product in size.terms for x in product)
    return (1 + len(_from_data(size)), functions, size.serial)


def _from_data(size: Size) -> set[Symbol]:
    return {symbol for symbol in getattr(size, "symbols", ()) if symbol.sample is None}
