"""One session's way through a program: its workloads, and the host arrays that join them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from ..backend import Workload
from ..compiler.planning.arrangement import Stage
from ..compiler.planning.compiled import Compiled, blame
from ..compiler.planning.planner import Plan, Step
from ..compiler.planning.program import Program
from ..compiler.planning.stages import Block
from ..exceptions import RuntimeException
from ..graph.tensor import Array, Shape, Tensor
from .control import runner_of
from .frame import Frame
from .profiling import ProfileEvent, events_of


class PartRunner(Protocol):
    def run(self, arrays: dict[Tensor, Array], frame: Frame) -> None:
        """Add the part's outputs to `arrays`, which has its inputs."""


class BlockRunner:
    """Runs a network or a body."""

    def __init__(self, block: Block, program: Program, stages: list[StageRunner]) -> None:
        """Its stage runners are added to `stages`."""
        self._block = block
        self._parts: list[PartRunner] = []
        read: list[Sequence[Tensor]] = []
        self._constants = _arrays_of(block.outputs)
        for part in block.parts:
            if isinstance(part, Stage):
                stages.append(runner := StageRunner(part, program))
                self._parts.append(runner)
                read.append(part.graph.inputs)
            else:
                bodies = [BlockRunner(body, program, stages) for body in part.bodies]
                self._parts.append(runner_of(part.layer, bodies, program.limits))
                self._constants |= _arrays_of(part.layer.inputs)
                read.append(part.layer.inputs)
        self._last_uses = [*_last_uses(read, block.outputs)[:-1], []]  # At the end all go anyway.

    def run(self, inputs: Sequence[Array], frame: Frame) -> list[Array]:
        """The outputs. Some may be inputs, constants, or the same array twice."""
        arrays = dict(zip(self._block.inputs, inputs))
        arrays.update(self._constants)
        for part, spent in zip(self._parts, self._last_uses):
            part.run(arrays, frame)
            for tensor in spent:
                arrays.pop(tensor, None)
        return [arrays[tensor] for tensor in self._block.outputs]


class StageRunner:
    """Holds a workload for each step of the stage's plan, sized for the latest values."""

    def __init__(self, stage: Stage, program: Program) -> None:
        self._stage, self._program = stage, program
        self._key: list[int] | None = None
        self._plan: Plan | None = None
        self.steps: list[StepRunner] = []
        self._last_uses: list[list[Tensor]] = []

    def prepare(self, values: dict[Any, int]) -> None:
        key = [values[symbol] for symbol in self._stage.symbols]
        if key != self._key:
            self._key = None
            if (plan := self._program.plan(self._stage, values)) is not self._plan:
                self._adopt(plan)
            for step in self.steps:
                step.resize(values)
            self._key = key

    def run(self, arrays: dict[Tensor, Array], frame: Frame) -> None:
        self.prepare(frame.values)
        for step, spent in zip(self.steps, self._last_uses):
            outputs = step.run([arrays[tensor] for tensor in step.subgraph.inputs], frame.events)
            arrays.update(zip(step.subgraph.outputs, outputs))
            for tensor in spent:
                del arrays[tensor]

    def release(self) -> None:
        """Give the workloads back, for other sessions."""
        steps, self.steps, self._plan, self._key = self.steps, [], None, None
        for step in steps:
            step.release()

    def _adopt(self, plan: Plan) -> None:
        self.release()
        self.steps = [StepRunner(step) for step in plan.steps]
        graph = self._stage.graph
        read = [step.subgraph.inputs for step in plan.steps]
        self._last_uses = _last_uses(read, graph.inputs + graph.outputs)
        self._plan = plan
        readers = defaultdict(set)
        for step in plan.steps:
            for tensor in step.subgraph.inputs:
                readers[tensor].add(step.compiled.backend)
        for step, runner in zip(plan.steps, self.steps):
            own = [x for x in step.subgraph.outputs if readers[x] == {step.compiled.backend}]
            runner.keep_on_device([x for x in own if not graph.is_output(x)])


class StepRunner:
    """One workload, and the types of its outputs."""

    def __init__(self, step: Step) -> None:
        self.subgraph = step.subgraph
        self._compiled: Compiled = step.compiled
        self._types: list[tuple[Shape, np.dtype[Any]]] = []
        self._resident: dict[int, list[Any]] = {}
        """For the outputs that stay on the device, by position: their memory there."""
        try:
            self._workload: Workload = step.compiled.borrow()
        except Exception as error:
            raise self._blamed("clone", error) from error

    def resize(self, values: dict[Any, int]) -> None:
        compiled = self._compiled
        sizes = compiled.output_sizes(values)
        distinct = [(tuple(sizes[span]), dtype) for span, dtype in compiled.distinct_types]
        self._types = [distinct[position] for position in compiled.output_types]
        if self._compiled.is_resizable:
            try:
                self._workload.resize(values)
            except Exception as error:
                raise self._blamed("resize", error) from error

    def run(
        self,
        inputs: Sequence[Array],
        events: list[ProfileEvent] | None,
        spare: Sequence[Array] = (),
    ) -> list[Array]:
        """The last outputs are written to the `spare` arrays, and the others to new ones."""
        outputs = []
        try:
            for shape, dtype in self._types[: -len(spare)] if spare else self._types:
                outputs.append(np.empty(shape, dtype))
        except MemoryError as error:
            raise RuntimeException(f"there is no memory for the outputs: {error}") from None
        outputs += spare
        try:
            for position in self._resident:
                outputs[position] = self._on_device(position, inputs)
            if events is None:
                self._workload.run(inputs, outputs)
            else:
                start, compiled = perf_counter(), self._compiled
                timings = self._workload.profile(inputs, outputs)
                events += events_of(compiled.backend, compiled.subgraph, timings, start)
        except Exception as error:
            raise self._blamed("run", error) from error
        return outputs

    def keep_on_device(self, outputs: Sequence[Tensor]) -> None:
        """Nobody but its backend reads these."""
        for tensor in outputs if self._compiled.allocate else ():
            self._resident.setdefault(self.subgraph.outputs.index(tensor), [])

    def _on_device(self, position: int, inputs: Sequence[Array]) -> Any:
        """State takes turns between two places, since the next run reads what this one writes."""
        (shape, dtype), places = self._types[position], self._resident[position]
        places[:] = [x for x in places if x.shape == shape]
        for place in places:
            if not any(place is x for x in inputs):
                return place
        assert self._compiled.allocate
        places.append(place := self._compiled.allocate(shape, dtype))
        return place

    def release(self) -> None:
        self._compiled.give_back(self._workload)

    def _blamed(self, action: str, error: Exception) -> Exception:
        return blame(self._compiled.backend, action, self.subgraph, error)


def _arrays_of(tensors: Sequence[Tensor]) -> dict[Tensor, Array]:
    """The constants, laid out as a workload's inputs are. As views, they are never given away."""
    return {x: np.require(x.data, None, ["C", "A"]).view() for x in tensors if x.data is not None}


def _last_uses(read: Sequence[Sequence[Tensor]], kept: Sequence[Tensor]) -> list[list[Tensor]]:
    """For each list of tensors, those that no later list has, apart from `kept` ones."""
    seen, spent = set(kept), []
    for tensors in reversed(read):
        spent.append([x for x in dict.fromkeys(tensors) if x not in seen])
        seen.update(tensors)
    return spent[::-1]
