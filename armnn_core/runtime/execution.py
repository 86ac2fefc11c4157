"""Runs calls for one caller at a time: finds their program, and keeps that caller's state."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ..compiler.planning.arrangement import Stage
from ..compiler.planning.placement import Placement
from ..compiler.planning.program import Outgrown, Program
from ..compiler.planning.stages import Block
from ..graph.signature import Ports
from ..graph.sizes import Evaluator
from ..graph.tensor import Array, Shape
from .carried import Carried, Feedback
from .frame import Frame
from .profiling import ProfileEvent
from .runners import BlockRunner, StageRunner, StepRunner

_CONTIGUOUS_AND_ALIGNED = 0x101  # Bits of `ndarray.flags.num`.
_OWNED_AND_WRITEABLE = 0x404


class Programs(Protocol):
    """Where the program for a call comes from."""

    @property
    def deciding(self) -> tuple[str, ...]: ...

    @property
    def programs(self) -> list[Program]: ...

    def find(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
    ) -> tuple[Program, dict[Any, int]]: ...

    def close(self) -> None: ...


def _not_surely_fresh(block: Block) -> list[int]:
    """The positions of all outputs but the first mention of each that a backend writes."""
    stages = [part.graph for part in block.parts if isinstance(part, Stage)]
    written = {x for graph in stages for x in graph.outputs if graph.producer(x)}
    outputs = block.outputs
    return [i for i, x in enumerate(outputs) if x not in written or outputs.index(x) < i]


class _ProgramRunner:
    """`run` gives fresh arrays, the outputs and the new state, from the inputs and the state."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = tuple(program.signature.outputs)
        self.values: dict[Any, int] = {}
        self._stages: list[StageRunner] = []
        self._block = BlockRunner(program.block, program, self._stages)
        sources, count = program.signature.sources, len(program.signature.initial_state)
        self._state_shapes = [Evaluator(x.shape) for x in sources[len(sources) - count :]]
        hidden = [
            x
            for x, name in zip(program.block.outputs, self.names)
            if name in program.signature.fed_back
        ]
        self._unseen = [*hidden, *program.block.outputs[len(program.block.outputs) - count :]]
        self._doubtful = _not_surely_fresh(program.block)
        self.sole: StepRunner | None = None
        """The usual case needs no routing: one step has the network's own inputs and outputs."""

    def resize(self, values: dict[Any, int]) -> None:
        self.values, self.sole = values, None
        block = self.program.block
        if len(block.parts) == 1 and isinstance(block.parts[0], Stage):
            self._stages[0].prepare(values)
            first, *others = self._stages[0].steps
            if not others and (first.subgraph.inputs, first.subgraph.outputs) == (
                block.inputs,
                block.outputs,
            ):
                self.sole = first
                first.keep_on_device(self._unseen)

    def state_types(self) -> list[tuple[Shape, np.dtype[Any]]]:
        pairs = zip(self._state_shapes, self.program.signature.initial_state)
        return [(tuple(shape(self.values)), x.dtype) for shape, x in pairs]

    def initial_state(self) -> list[Array]:
        pairs = zip(self.state_types(), self.program.signature.initial_state)
        return [np.full(shape, x, dtype) for (shape, dtype), x in pairs]

    def release(self) -> None:
        for stage in self._stages:
            stage.release()

    def run(
        self, sources: list[Array], events: list[ProfileEvent] | None, _: object
    ) -> list[Array]:
        results = self._block.run(sources, Frame(self.values, events))
        for index in self._doubtful:
            result, others = results[index], sources + results[:index] + results[index + 1 :]
            is_shared = id(result) in map(id, others)
            if is_shared or result.flags.num & _OWNED_AND_WRITEABLE != _OWNED_AND_WRITEABLE:
                results[index] = result.copy()
        return results


class Executor:
    """Whoever calls its methods holds `lock`, and has set `user` to their thread's id."""

    def __init__(
        self, programs: Programs, ports: Ports, *, feedback: Mapping[str, Feedback] | None
    ) -> None:
        """With None for `feedback`, it keeps no state at all."""
        self.lock = threading.RLock()
        self.user = 0
        self.closed = False
        self.then: Callable[[], None] | None = None
        """What a signal handler could not do during the run that it interrupted."""
        self._programs, self._ports, self._keeps_state = programs, ports, feedback is not None
        self._carried = Carried(feedback) if feedback else None
        self._runners: dict[Program, _ProgramRunner] = {}
        self._runner: _ProgramRunner | None = None
        self._types: list[tuple[Shape, np.dtype[Any]]] | None = None
        """Inputs of these types can go to the runner as they are."""
        self._state: list[Array] = []
        self._writer: StepRunner | None = None
        self._spare: list[Array] = []
        """The state before the latest run. The next run writes into it, and allocates nothing."""
        self._count = len(ports.inputs)
        self._pick = operator.itemgetter(*ports.inputs) if self._count else lambda _: ()

    @property
    def is_prepared(self) -> bool:
        return self._runner is not None

    def placement(self) -> tuple[Placement, ...]:
        """For the sizes of the latest call."""
        return tuple(self._runner.program.placement(self._runner.values)) if self._runner else ()

    def run(self, inputs: Sequence[Any], events: list[ProfileEvent] | None) -> dict[str, Array]:
        given = inputs
        if len(inputs) == 1 and type(inputs[0]) is dict and len(inputs[0]) == self._count:
            try:
                picked = self._pick(inputs[0])
                inputs = (picked,) if self._count == 1 else picked
            except KeyError:
                pass
        types, runner = self._types, self._runner
        if types is None or len(inputs) != len(types):
            runner = None
        else:
            for x, (shape, dtype) in zip(inputs, types):
                if (
                    type(x) is not np.ndarray
                    or x.shape != shape
                    or x.dtype != dtype
                    or x.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED
                ):
                    runner = None
                    break
        try:
            if runner is None:
                runner, inputs = self.prepare_for(given)
            results = (runner.sole or runner).run([*inputs, *self._state], events, self._spare)
        except Outgrown:
            self._types = None
            return self.run(given, events)
        outputs = dict(zip(runner.names, results))
        if self._carried:
            self._carried.update(outputs, results[len(outputs) :])
        if self._state and self._keeps_state:
            self._spare, self._state = self._state, results[-len(self._state) :]
        if runner.program.signature.assemblies:
            runner.program.signature.assemble(outputs)
        return outputs

    def prepare_for(self, inputs: Sequence[Any]) -> tuple[_ProgramRunner, list[Array]]:
        """Get ready for a caller's inputs, and make them fit."""
        arrays = self._ports.bind(inputs)
        runner = self.prepare({name: x.shape for name, x in arrays.items()}, arrays)
        state = self._carried.arrays(runner.program.signature.appended) if self._carried else ()
        return runner, [*arrays.values(), *state]

    def prepare(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> _ProgramRunner:
        """Get ready for inputs of these shapes."""
        self._types = None
        if self._carried:
            shapes = {**shapes, **self._carried.shapes(shapes)}
            arrays = {**arrays, **self._carried.values(self._programs.deciding)}
        program, values = self._programs.find(shapes, arrays)
        if not (runner := self._runners.get(program)):
            for dropped in self._runners.keys() - set(self._programs.programs):
                self._runners.pop(dropped).release()
            runner = self._runners[program] = _ProgramRunner(program)
        runner.resize(values)
        if runner.sole is not self._writer:  # Another workload cannot read that one's device.
            self._state, self._spare = list(map(np.asarray, self._state)), []
            self._writer = runner.sole
            if self._carried:
                self._carried.download()
        if runner.state_types() != [(x.shape, x.dtype) for x in self._state]:
            self._state, self._spare = runner.initial_state(), []
        self._runner = runner
        if not self._programs.deciding and len(shapes) == self._count and self._ports.are_numbers:
            self._types = [(shapes[name], x.dtype) for name, x in self._ports.inputs.items()]
        return runner

    def reset_state(self) -> None:
        self._state = self._runner.initial_state() if self._runner else []
        if self._carried:
            self._carried.reset()

    def release(self) -> None:
        self.closed, self._runner, self._types, self._state = True, None, None, []
        self._carried, self._spare = None, []
        self._writer = None
        while self._runners:
            self._runners.popitem()[1].release()
