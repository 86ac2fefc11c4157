"""The operations that the core runs itself: sizes, checks, branches and loops.

Each comes from the layer of its name in `layers/control.py`, which says what it means.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..exceptions import InvalidArgumentException, RuntimeException
from ..graph.expressions import Symbol
from ..graph.limits import Limits, advice
from ..graph.sizes import Evaluator
from ..graph.tensor import Array, DType, Shape
from .executable import Block, Part
from .interpreter import Frame, run_block

Bindings: TypeAlias = tuple[tuple[Symbol, int, int], ...]
"""Each symbol takes the size of the array at a position, along an axis."""

# To hand a loop to its backend costs as much as a few iterations, and a copy of the carried values
# in each. From about 256 KiB on, that copy takes longer than a trip through Python.
_FIRST_ITERATIONS = 4
_MOST_COPIED_BYTES = 256 << 10
_STRETCH_BYTES = 16 << 20
_LONGEST_STRETCH = 1 << 16


class MakeSizes(NamedTuple):
    elements: Evaluator
    shape: Shape
    dtype: DType

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        return [np.array(self.elements(frame.values)).astype(self.dtype).reshape(self.shape)]


class MakeTable(NamedTuple):
    function: Callable[..., Array]
    arguments: Evaluator
    dtype: DType

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        arguments, latest = self.arguments(frame.values), frame.runners.latest
        if (known := latest.get(self.arguments)) is None or known[0] != arguments:
            table = np.asarray(self.function(*arguments), self.dtype, order="C")
            known = latest[self.arguments] = arguments, table
        return [known[1].copy()]


class DrawKey(NamedTuple):
    seed: tuple[int, ...]

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        draws = frame.draws[id(self)] = frame.draws.get(id(self), -1) + 1
        sequence = np.random.SeedSequence((*self.seed, draws) if self.seed else None)
        return [np.array(sequence.generate_state(1, np.uint64)[0]).view(np.int64)]


class BindSizes(NamedTuple):
    symbols: tuple[tuple[int, Symbol], ...]
    purpose: str

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        for position, symbol in self.symbols:
            value, (low, high) = +inputs[0].item(position), symbol.bounds
            if not low <= value <= high:
                raise InvalidArgumentException(f"{self.purpose} cannot be {value}")
            frame.values[symbol] = value
        return ()


class CheckSizes(NamedTuple):
    indicators: Evaluator
    problems: tuple[tuple[str, tuple[Symbol, ...]], ...]
    """For each indicator: what is wrong if it is 0, and the symbols that it depends on."""

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        if not all(found := self.indicators(frame.values)):
            problem, symbols = self.problems[found.index(0)]
            sizes = sorted((x.name, frame.values[x]) for x in symbols)
            given = "".join(f'; "{name}" gave {size}' for name, size in sizes)
            raise InvalidArgumentException(problem + given)
        return ()


class Branch(NamedTuple):
    bodies: tuple[Block, ...]
    bindings: Bindings

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        results = run_block(self.bodies[0 if inputs[0].item() else 1], inputs[1:], frame)
        _bind(self.bindings, results, frame)
        return results


class Repeat(NamedTuple):
    label: str
    body: Block
    carried: int
    carried_bindings: Bindings
    bindings: Bindings
    collected: tuple[tuple[Evaluator, DType], ...]
    """For each collected value: its other sizes, and its dtype, should there be no iteration."""
    limits: Limits

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        most, goes_on, count = inputs[0].item(), inputs[1].item(), self.carried
        carried, captures = inputs[2 : 2 + count], inputs[2 + count :]
        collected: list[list[Array]] = [[] for _ in self.collected]
        iteration = nbytes = 0
        is_handed_over = False
        while goes_on and iteration < most:
            if iteration >= self.limits.max_iterations:
                raise RuntimeException(
                    f"{self.label} has not ended after {iteration} iterations; "
                    + advice("max_iterations")
                )
            if frame.watch:
                frame.watch.check()
            _bind(self.carried_bindings, carried, frame)
            operands = [np.array(iteration, np.int64), *carried, *captures]
            if iteration == _FIRST_ITERATIONS:
                is_handed_over = self._backend_repeats(carried, frame)
            if is_handed_over:
                from .repeating import repeat

                # Each stretch is a few times longer, so an early end leaves little memory unused.
                room = _STRETCH_BYTES * iteration // max(nbytes, 1)
                left = min(most, self.limits.max_iterations) - iteration
                stretch = max(1, min(left, 7 * iteration + 64, room, _LONGEST_STRETCH))
                done, results = repeat(self.body, operands, count, stretch, frame)
            else:
                done, results = 1, run_block(self.body, operands, frame)
            goes_on, carried = results[0].item(), results[1 : 1 + count]
            for parts, part in zip(collected, results[1 + count :]):
                parts.append(part)
                nbytes += part.nbytes
                each = nbytes // len(collected)
                self.limits.check("max_tensor_bytes", each, "what a loop collects")
            iteration += done
        joined = (self._joined(x, *y, frame) for x, y in zip(collected, self.collected))
        _bind(self.bindings, results := [*carried, *joined], frame)
        return results

    def _backend_repeats(self, carried: Sequence[Array], frame: Frame) -> bool:
        """Whether the body is one part, with sizes that stay the same, on a backend that loops."""
        if self.carried_bindings or frame.events is not None:
            return False
        operations = (x.operation for x in self.body.instructions)
        match [x for x in operations if not isinstance(x, MakeSizes | MakeTable | CheckSizes)]:
            case [Part(pool=pool)] if pool and pool.can_repeat:
                return sum(x.nbytes for x in carried) <= _MOST_COPIED_BYTES
        return False

    def _joined(self, parts: list[Array], sizes: Evaluator, dtype: DType, frame: Frame) -> Array:
        if not parts:
            values = {x: x.typical for x in sizes.symbols} | frame.values
            return np.empty((0, *sizes(values | {x: 0 for x, *_ in self.bindings})), dtype)
        if len(shapes := {part.shape[1:] for part in parts}) > 1:
            raise InvalidArgumentException(
                f"{self.label} cannot join values of the shapes {sorted(shapes)}"
            )
        return np.concatenate(parts)


class Deferred(NamedTuple):
    """Layers whose sizes come from data, among backends of which one takes only plain sizes.

    This is the one thing that is compiled during a run. It cannot be stored.
    """

    symbols: tuple[Symbol, ...]
    compile: Callable[[tuple[int, ...]], tuple[Block, tuple[Part, ...]]]

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        block, parts = self.compile(tuple(frame.values[x] for x in self.symbols))
        if (earlier := frame.runners.latest.get(self, ())) is not parts:
            for part in earlier:
                frame.runners.release_part(part)
            frame.runners.latest[self] = parts
        return run_block(block, inputs, frame)


def _bind(bindings: Bindings, arrays: Sequence[Array], frame: Frame) -> None:
    for symbol, position, axis in bindings:
        frame.values[symbol] = arrays[position].shape[axis]
