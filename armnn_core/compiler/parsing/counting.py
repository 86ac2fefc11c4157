"""Looks at one iteration of a loop, with its counters as sizes, to tell how often it runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...graph.expressions import Operation, Symbol, is_not_negative, is_zero
from ...graph.sizes import choose
from ...graph.subgraph import Subgraph
from ...graph.substitution import symbols_in
from ...graph.tensor import Tensor, TensorInfo
from .folding import FoldingNetwork


class Line(NamedTuple):
    """A number that changes by the same `step` in each iteration."""

    first: int
    step: int

    def at(self, iteration: Any) -> int:
        return self.first + self.step * iteration


@dataclass(frozen=True)
class Iteration:
    """A loop's body for the iteration `index`, in which each of the `counters` has its value."""

    body: Subgraph
    index: Symbol
    counters: dict[int, Line]
    """By position among the carried values."""
    goes_on: int | None
    """The next condition as a size, unless it depends on data."""

    @classmethod
    def of(
        cls, network: FoldingNetwork, carried: Sequence[Tensor], lower: Callable[..., Any]
    ) -> Iteration:
        """Each known integer is taken to count in ones, until the body shows otherwise."""
        index: Any = network.scope.symbol("the iteration")
        counters = {
            position: Line(first, 1)
            for position, x in enumerate(carried)
            if x.dtype in ("int32", "int64") and (first := known_number(network, x)) is not None
        }
        numbers: list[int | None] = []

        def counting(_: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
            values = list(inputs)
            for position, line in counters.items():
                x = inputs[position]
                values[position] = network.sizes(np.full(x.shape, line.at(index), object), x.dtype)
            results = lower(network.sizes(index, np.int64), *values)
            numbers[:] = [known_number(network, x) for x in results]
            numbers.extend([None] * (1 + len(inputs) - len(results)))
            return results

        infos = [TensorInfo((), np.int64), *(x.info for x in carried)]
        corrected: set[int] = set()
        while True:
            body, assumed = network.body(infos, counting), dict(counters)
            for position, line in assumed.items():
                if (following := numbers[1 + position]) == line.at(index + 1):
                    continue
                step = None if following is None else following - line.at(index)
                if isinstance(step, int) and position not in corrected:
                    counters[position] = Line(line.first, step)
                    corrected.add(position)
                else:
                    del counters[position]
            if counters == assumed:
                return cls(body, index, counters, numbers[0])

    def count(self, most: int) -> int | None:
        """How often the loop runs if it starts. Comparing open sizes here leaves guards."""
        repeats = self._times_true(self.goes_on)
        if repeats is None or repeats == math.inf:
            return None if repeats is None else most
        return min(most, repeats + 1)

    def line(self, size: Any, count: int) -> Line | None:
        """The size over `count` iterations, if it changes evenly."""
        if self.index not in symbols_in(size):
            return Line(size, 0)
        if size is self.index:
            return Line(0, 1)
        if isinstance(size, Operation):
            operands = [self.line(operand, count) for operand in size.operands]
            return None if None in operands else _applied(size.function, operands, count)
        first = step = 0
        for product, factor in size.terms.items():
            if self.index not in symbols_in(product):
                first += math.prod(product, start=factor)
            elif len(product) == 1 and (term := self.line(product[0], count)):
                first, step = first + factor * term.first, step + factor * term.step
            else:
                return None
        return Line(first, step)

    def _times_true(self, indicator: Any) -> Any:
        """For how many iterations in a row a condition holds. An And is a minimum."""
        if indicator is None:
            return None
        if self.index not in symbols_in(indicator):
            return math.inf if indicator else 0
        if isinstance(indicator, Operation) and indicator.function is min:
            times = [self._times_true(operand) for operand in indicator.operands]
            finite = [x for x in times if x != math.inf]
            return None if None in times else min(finite, default=math.inf)
        if isinstance(indicator, Operation) and indicator.function is is_not_negative:
            margin = indicator.operands[0]
            step = margin.terms.get((self.index,), 0)
            if step < 0 and self.index not in symbols_in(first := margin - step * self.index):
                return max(first // -step + 1, 0)
        return None


def _applied(function: object, operands: Sequence[Any], count: int) -> Line | None:
    """A clamp or a test of lines is a line if it goes one way in the first and last iterations."""

    def is_at_most(low: Line, high: Line) -> bool:
        return bool(low.first <= high.first and low.at(count - 1) <= high.at(count - 1))

    if function is choose:
        test, if_true, if_false = operands
        return None if test.step else if_true if test.first else if_false
    if function in (min, max):
        # A single iteration fits both lines, and the moving one will fit more.
        for a, b in sorted([operands, operands[::-1]], key=lambda pair: not pair[0].step):
            if is_at_most(a, b) if function is min else is_at_most(b, a):
                return a
    if function in (is_not_negative, is_zero):
        if is_at_most(Line(int(function is is_zero), 0), operands[0]):
            return Line(int(function is is_not_negative), 0)
        if is_at_most(operands[0], Line(-1, 0)):
            return Line(0, 0)
    return None


def known_number(network: FoldingNetwork, x: Tensor) -> int | None:
    """The one integer or bool of a tensor, as a size, if it does not depend on data."""
    if x.dtype.kind not in "iub" or x.quantization or x.info.size != 1:
        return None
    known = network.known_sizes(x)
    return None if known is None else known.item() + 0
