"""Finds the executables that a range of sizes needs.

An executable serves the sizes that keep its guards. Most models need one, and some a few, such as
one for a single token and one for more. They are found by trying sizes, as calls from Python would.
"""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from armnn_core import (
    ArmnnException,
    RuntimeException,
    UnsupportedOperatorException,
)
from armnn_core.compiler.sources.source import ValuesNeeded
from armnn_core.graph.expressions import Expression, Operation, is_zero
from armnn_core.graph.sizes import Evaluator
from armnn_core.runtime.compiled_model import MAX_EXECUTABLES
from armnn_core.runtime.dispatcher import Dispatcher
from armnn_core.runtime.executable import Executable
from armnn_core.runtime.starting import find_first
from armnn_core.runtime.state import State

from .plans import Plans, Point

_TRIED_SIZES = 4096
_FIRST_TRIES = 32
_TRIES_PER_GUARD = 3


class Search:
    """Finds the executables for one value of each flag."""

    def __init__(self, plans: Plans, dispatcher: Dispatcher, flags: Mapping[str, Any]) -> None:
        self._plans, self._dispatcher, self._flags = plans, dispatcher, flags
        self._found: list[Executable] = []
        self._failures = Counter[Any]()

    def run(self) -> None:
        errors = self._compile_first()
        if not self._plans.executables:
            raise errors[0]
        ranges = self._plans.ranges(list(self._plans.infos))
        for point in _points(ranges):
            for _ in range(len(ranges) + 1):
                if not (point := self._try(point, ranges)):
                    break

    def _compile_first(self) -> list[ArmnnException]:
        """For the first sizes that the model takes. That also settles how its state starts."""
        plans, names, errors = self._plans, list(self._plans.inputs), []
        for point in itertools.islice(_likely_points(plans.ranges(names)), _FIRST_TRIES):
            if not (error := self._compile(plans.shapes(names, point), is_first=True)):
                plans.model.starts = plans.model.starts[:1]
                break
            errors.append(error)
        return errors

    def _compile(self, shapes: Mapping[str, Any], *, is_first: bool) -> ArmnnException | None:
        """Say why the model does not take these shapes."""
        try:
            if is_first and self._plans.state:
                found = find_first(self._dispatcher, State(self._plans.model), shapes, self._flags)
            else:
                found = self._dispatcher.find(shapes, self._flags)
        except (UnsupportedOperatorException, ValuesNeeded, RuntimeException):
            raise
        except ArmnnException as error:
            return error
        self._found.append(found[0])
        return None

    def _try(self, point: Point, ranges: Mapping[str, tuple[int, int]]) -> Point:
        """Compile for sizes that break a guard. If the model refuses them, give others to try."""
        shapes = self._plans.shapes(list(self._plans.infos), point)
        broken = {x: _first_broken(x, shapes) for x in self._found}
        if None in broken.values():
            return {}
        closest = max(broken, key=lambda x: broken[x] or 0, default=None)
        guard: Any = closest and closest.guards.sizes[broken[closest] or 0]
        is_required = isinstance(guard, Expression) and guard in guard.scope.assumptions.granted
        if not is_required and self._failures[guard] < (
            _TRIES_PER_GUARD if closest else _FIRST_TRIES
        ):
            self._require_room(guard)
            if not self._compile(shapes, is_first=False):
                return {}
            self._failures[guard] += 1
        if closest and isinstance(guard, Operation) and guard.function is is_zero:
            return self._solved(point, ranges, closest, Evaluator(guard.operands))
        return {}

    def _require_room(self, guard: Any) -> None:
        if len(self._plans.executables) >= MAX_EXECUTABLES - 1:
            subject = isinstance(guard, Expression) and guard.scope.pins.get(guard)
            names = sorted(x.name for x in getattr(guard, "symbols", ())) or ["the open sizes"]
            raise UnsupportedOperatorException(
                f"{subject or 'the model'} needs another program for each value of "
                f"{' and '.join(names)}; fix that with --input-shape"
            )

    def _solved(
        self,
        point: Point,
        ranges: Mapping[str, tuple[int, int]],
        executable: Executable,
        zero: Evaluator,
    ) -> Point:
        """The point with one size changed so that an equation holds, as `mask = past + tokens`."""

        def difference(label: str, size: int) -> int:
            shapes = self._plans.shapes(list(self._plans.infos), point | {label: size})
            return zero(_values(executable, shapes)[1])[0]

        for label, (low, high) in reversed(list(ranges.items())):
            here = difference(label, point[label])
            if slope := difference(label, point[label] + 1) - here:
                size = point[label] - here // slope
                if low <= size <= high and difference(label, size) == 0:
                    return point | {label: size}
        return {}


def _values(executable: Executable, shapes: Mapping[str, Sequence[int]]) -> tuple[list[int], Any]:
    sizes = [*itertools.chain(*shapes.values())]
    return sizes, {symbol: sizes[position] for symbol, position in executable.symbols.items()}


def _first_broken(executable: Executable, shapes: Mapping[str, Sequence[int]]) -> int | None:
    sizes, values = _values(executable, shapes)
    pairs = zip(executable.guards(values), sizes + executable.expected)
    return next((position for position, (x, y) in enumerate(pairs) if x != y), None)


def _likely_points(ranges: Mapping[str, tuple[int, int]]) -> Iterator[Point]:
    """First equal sizes, as tokens and their mask have. Then large, round and small ones."""
    choices = [
        [max(size, low) for size in (high, high // 32 * 32 or high, high // 2, low)]
        for low, high in ranges.values()
    ]
    highs = [high for _, high in ranges.values()]
    equal = [tuple(min(x, cap) for x in highs) for cap in sorted(highs)[-2:-1]]
    mixed = itertools.islice(itertools.product(*choices), _TRIED_SIZES)
    return (dict(zip(ranges, values)) for values in dict.fromkeys([*equal, *zip(*choices), *mixed]))


def _points(ranges: Mapping[str, tuple[int, int]]) -> Iterator[Point]:
    """All sizes if they are few. Else a sample, which favours the ends, round and small sizes."""
    spans = [range(high, low - 1, -1) for low, high in ranges.values()]
    if math.prod(map(len, spans)) <= _TRIED_SIZES:
        yield from (dict(zip(ranges, values)) for values in itertools.product(*spans))
        return
    source = random.Random(0)

    def draw(low: int, high: int) -> int:
        size = source.randint(low, high)
        small = round((high + 1) ** source.random()) - 1
        return max(low, source.choice([low, high, size, size // 32 * 32, small, small]))

    for _ in range(_TRIED_SIZES):
        yield {label: draw(*ends) for label, ends in ranges.items()}
