"""The operations that the core runs itself: sizes, checks, branches and loops.

Each comes from the layer of its name in `layers/control.py`, which says what it means.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ..backend.interface import ControlWorkload, Workload
from ..exceptions import InvalidArgumentException, RuntimeException
from ..graph.expressions import Symbol
from ..graph.limits import Limits, advice
from ..graph.sizes import Evaluator
from ..graph.tensor import Array, DType, Shape
from .executable import Block, Operation, Part
from .interpreter import Frame, run_block
from .workloads import blame

Bindings: TypeAlias = tuple[tuple[Symbol, int, int], ...]
"""Each symbol takes the size of the array at a position, along an axis."""


class MakeSizes(NamedTuple):
    """Gives a tensor whose elements are sizes."""

    elements: Evaluator
    shape: Shape
    dtype: DType

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        return [np.array(self.elements(frame.values)).astype(self.dtype).reshape(self.shape)]


class MakeTable(NamedTuple):
    """Gives `function(*arguments)`."""

    function: Callable[..., Array]
    arguments: Evaluator
    shape: Evaluator
    dtype: DType

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        arguments, latest = self.arguments(frame.values), frame.runners.latest
        if (known := latest.get(self.arguments)) is None or known[0] != arguments:
            table = np.asarray(self.function(*arguments), self.dtype, order="C")
            known = latest[self.arguments] = arguments, table
        return [known[1].copy()]


class DrawKey(NamedTuple):
    """Gives an int64 key for random numbers. With a seed, each run gets the same series."""

    seed: tuple[int, ...]

    def run(self, _: list[Array], frame: Frame) -> Sequence[Array]:
        draws = frame.draws[id(self)] = frame.draws.get(id(self), -1) + 1
        sequence = np.random.SeedSequence((*self.seed, draws) if self.seed else None)
        return [np.array(sequence.generate_state(1, np.uint64)[0]).view(np.int64)]


class BindSizes(NamedTuple):
    """Each symbol takes the input's element at a position, if that is within its bounds."""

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
    """Ends the run unless all the indicators are 1."""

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
    """Runs the first body if the first input is true, else the second, on the other inputs."""

    bodies: tuple[Block, ...]
    bindings: Bindings

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        results = run_block(self.bodies[0 if inputs[0].item() else 1], inputs[1:], frame)
        _bind(self.bindings, results, frame)
        return results


class Repeat(NamedTuple):
    """Takes the most iterations, a first condition, the `carried` values, and others.

    The body takes the iteration's index and all but the first two. It gives the next condition, the
    next carried values, and values to collect. The results are the last carried values, and the
    collected ones joined along their first axis.
    """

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
        while goes_on and iteration < most:
            if iteration >= self.limits.max_iterations:
                raise RuntimeException(
                    f"{self.label} has not ended after {iteration} iterations; "
                    + advice("max_iterations")
                )
            if frame.watch:
                frame.watch.check()
            _bind(self.carried_bindings, carried, frame)
            results = run_block(
                self.body, [np.array(iteration, np.int64), *carried, *captures], frame
            )
            goes_on, carried = results[0].item(), results[1 : 1 + count]
            for parts, part in zip(collected, results[1 + count :]):
                parts.append(part)
                nbytes += part.nbytes
                each = nbytes // len(collected)
                self.limits.check("max_tensor_bytes", each, "what a loop collects")
            iteration += 1
        joined = (self._joined(x, *y, frame) for x, y in zip(collected, self.collected))
        _bind(self.bindings, results := [*carried, *joined], frame)
        return results

    def _joined(self, parts: list[Array], sizes: Evaluator, dtype: DType, frame: Frame) -> Array:
        if not parts:
            values = {x: x.typical for x in sizes.symbols} | frame.values
            return np.empty((0, *sizes(values | {x: 0 for x, *_ in self.bindings})), dtype)
        if len(shapes := {part.shape[1:] for part in parts}) > 1:
            raise InvalidArgumentException(
                f"{self.label} cannot join values of the shapes {sorted(shapes)}"
            )
        return np.concatenate(parts)


@dataclass(eq=False, repr=False)
class Delegated:
    """A block that the backend of its parts runs by itself. See `compile_control`."""

    label: str
    block: Block
    parts: tuple[Part, ...]
    start: Callable[[Sequence[Workload]], ControlWorkload]
    bindings: Bindings
    """Of the symbols that are read after it."""

    def run(self, inputs: list[Array], frame: Frame) -> Sequence[Array]:
        workloads = [frame.runners.unsized(part).workload for part in self.parts]
        if frame.events is not None or (results := self._run(workloads, inputs, frame)) is None:
            return run_block(self.block, inputs, frame)
        _bind(self.bindings, results, frame)
        return results

    def _run(
        self, workloads: Sequence[Workload], inputs: list[Array], frame: Frame
    ) -> Sequence[Array] | None:
        latest, watch = frame.runners.latest, frame.watch
        try:
            if (workload := latest.get(self)) is None:
                workload = latest[self] = self.start(workloads)
            if watch:
                return watch.run(workload, workload.run, inputs, frame.values)
            return workload.run(inputs, frame.values)
        except Exception as error:
            if watch:
                watch.check()
            raise blame(self.parts[0].backend, "run", self.label, error) from error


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


def operations_in(block: Block) -> Iterator[Operation]:
    """Those of its branches and loops too."""
    for instruction in block.instructions:
        yield (x := instruction.operation)
        for body in (
            x.bodies if isinstance(x, Branch) else [x.body] if isinstance(x, Repeat) else ()
        ):
            yield from operations_in(body)
