"""Runs the bytecode of a loop for one session, and answers its requests."""

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from armnn_core.backend import Array, ControlWorkload, Workload, sizes
from armnn_neon.runtime import images
from armnn_neon.runtime.arena import Arena
from armnn_neon.runtime.bytecode import DONE, OVERFLOW, POSITION, REASON, Bytecode
from armnn_neon.runtime.patches import Patches
from armnn_neon.runtime.records import BINDING
from armnn_neon.runtime.runner import Run, native_run
from armnn_neon.runtime.schedule import Schedule, TableCall
from armnn_neon.runtime.specialising import COMPILER, Specialiser
from armnn_neon.runtime.tables import Table
from armnn_neon.runtime.workload import NativeWorkload

_LARGE_BYTES = 1 << 20
_REMEMBERED_CALLS = 512


class Grow(NamedTuple):
    """Takes the bytes that a region needs, those to keep, and its capacity.

    It answers with the new address and capacity.
    """

    region: int


class Call(NamedTuple):
    """Answers with the number, or the tuple of them, that the function gives."""

    function: Callable[..., Any]
    layout: str


class Fill(NamedTuple):
    """Answers with the address of the table that the function gives."""

    function: Callable[..., Any]


class Fail(NamedTuple):
    """Takes the pieces of the exception's message."""

    kind: type[Exception]


class Request(NamedTuple):
    """Its `open` arguments lie in registers with this `layout`, and its answer replaces them."""

    action: Grow | Call | Fill | Fail
    arguments: tuple[Any, ...]
    open: tuple[int, ...]
    layout: str


class Program(NamedTuple):
    """A block as bytecode, and what its registers need. The mappings are by register."""

    bytecode: Bytecode
    interpreter: images.Image
    inputs: range
    """For their addresses."""
    axes: Mapping[int, tuple[int, int]]
    """For the open sizes of the inputs: a position and an axis."""
    invariants: sizes.Evaluator
    invariant_registers: Mapping[int, str]
    """For each of the `invariants`, its type in the `struct` module."""
    constants: Mapping[int, Array]
    patches: Mapping[int, tuple[int, int]]
    """The position of a part's workload, and the count of its open numbers."""
    capacities: tuple[int, ...]
    """For each region, the register of its capacity."""
    requests: Mapping[int, Request]
    results: range
    """For each output, its address and then its sizes."""
    types: tuple[tuple[int, np.dtype[Any]], ...]
    """For each output, its rank and dtype."""

    def start(self, workloads: Sequence[Workload]) -> ControlWorkload:
        own = [x.specialiser for x in workloads if isinstance(x, NativeWorkload)]
        return NativeControl(self, own)


class NativeControl(ControlWorkload):
    """It needs only the schedules of the parts' workloads, since it has memory of its own."""

    def __init__(self, program: Program, specialisers: Sequence[Specialiser]) -> None:
        self._program, self._specialisers = program, specialisers
        self._stop = np.zeros(1, np.int64)
        self._state: _State | None = None

    def run(self, inputs: Sequence[Array], values: sizes.Values) -> Sequence[Array] | None:
        schedules = [x.schedule for x in self._specialisers]
        # A run that does not end well may leave the registers in any state.
        state, self._state = self._state, None
        if state is None or state.schedules != schedules:
            state = _State(self._program, schedules, self._stop)
        start = perf_counter()
        if not COMPILER.is_busy:
            outputs = state.run(inputs, values, state.threads)
        else:
            with COMPILER.making_room(schedules[0].most_threads) as threads:
                outputs = state.run(inputs, values, min(threads, state.threads))
        self._state, share = state, (perf_counter() - start) / len(schedules)
        for specialiser in self._specialisers:
            if not specialiser.is_done:
                specialiser.count(share)
        return outputs

    def interrupt(self) -> None:
        self._stop[0] = 1


class _State:
    """The registers and the memory, for one version of each schedule."""

    def __init__(self, program: Program, schedules: list[Schedule], stop: Array) -> None:
        self._program, self.schedules, self._stop = program, schedules, stop
        self.threads = max(map(_most_threads, schedules))
        self._registers = registers = program.bytecode.new_registers()
        self._patches = {x: _patches(schedules[i], n) for x, (i, n) in program.patches.items()}
        for register, array in {**program.constants, **self._patches}.items():
            registers[register] = array.ctypes.data
        self._regions = [Arena() for _ in program.capacities]
        self._large: set[int] = set()
        self._helpers: dict[int, Any] = {}
        """For a request: its table, or its function with a memory of results."""
        self._runs: dict[int, Run] = {}

    def run(
        self, inputs: Sequence[Array], values: sizes.Values, threads: int
    ) -> list[Array] | None:
        """None if some size does not fit in a register."""
        program, registers = self._program, self._registers
        run = self._runs.get(threads) or self._runs.setdefault(threads, self._runner(threads))
        for register, (position, axis) in program.axes.items():
            registers[register] = inputs[position].shape[axis]
        registers[POSITION] = 0
        try:
            invariants = zip(program.invariant_registers.items(), program.invariants(values))
            for (register, layout), value in invariants:
                struct.pack_into(layout, registers.data, 8 * register, value)
            run(inputs, ())
            while (reason := registers.item(REASON)) not in (DONE, OVERFLOW):
                self._answer(reason)
                if self._stop.item():
                    raise InterruptedError
                run(inputs, ())
            return self._outputs() if reason == DONE else None
        except struct.error:
            return None
        finally:
            self._release_large()

    def _runner(self, threads: int) -> Run:
        program, first = self._program, self._registers.ctypes.data
        rows = [(first + 8 * x, 0, position, 0) for position, x in enumerate(program.inputs)]
        dispatch = images.load([program.interpreter, *self.schedules[0].dispatch[1:]])
        work = program.bytecode.instructions.ctypes.data, first
        return native_run(dispatch, work, np.array(rows, BINDING), self._stop, None, threads)

    def _answer(self, reason: int) -> None:
        action, plain, places, layout = self._program.requests[reason]
        arguments, registers = list(plain), self._registers.data
        for index, value in zip(places, struct.unpack_from(layout, registers, 8 * reason)):
            arguments[index] = value
        match action:
            case Grow(region):
                struct.pack_into("qq", registers, 8 * reason, *self._grow(region, *arguments))
            case Call(function, layout):
                if reason not in self._helpers:
                    self._helpers[reason] = lru_cache(_REMEMBERED_CALLS)(function)
                result = self._helpers[reason](*arguments)
                answer = result if isinstance(result, tuple) else (result,)
                struct.pack_into(layout, registers, 8 * reason, *answer)
            case Fill(function):
                if reason not in self._helpers:
                    call = tuple(i if i in places else x for i, x in enumerate(plain))
                    self._helpers[reason] = Table(TableCall(function, call, places))
                (table := self._helpers[reason]).fill(np.fromiter(arguments, object))
                self._registers[reason] = table.memory.ctypes.data
            case Fail(kind):
                raise kind("".join(map(str, arguments)))

    def _grow(self, region: int, nbytes: int, kept: int, capacity: int) -> tuple[int, int]:
        """Doubling keeps a growing value from asking in each iteration."""
        arena, capacity = self._regions[region], max(nbytes + 1, 2 * capacity)
        earlier = arena.memory
        if arena.reserve(capacity):
            arena.memory[:kept] = earlier[:kept]
        if capacity >= _LARGE_BYTES:
            self._large.add(region)
        return arena.memory.ctypes.data, capacity

    def _release_large(self) -> None:
        """Their pages go back to the system, unless another run soon asks for them."""
        while self._large:
            self._regions[region := self._large.pop()].reserve(0)
            self._registers[self._program.capacities[region]] = 0

    def _outputs(self) -> list[Array]:
        span = self._program.results
        words, outputs = iter(self._registers[span.start : span.stop].tolist()), []
        for rank, dtype in self._program.types:
            address = next(words)
            outputs.append(output := np.empty([next(words) for _ in range(rank)], dtype))
            ctypes.memmove(output.ctypes.data, address, output.nbytes)
        return outputs


def _patches(schedule: Schedule, open_count: int) -> Array:
    constants = [x.ctypes.data for x in schedule.constants]
    return Patches(schedule, open_count).listed(constants, images.load(schedule.images))


def _most_threads(schedule: Schedule) -> int:
    """Of any step, whatever the open sizes."""
    if (schedule.threads < 0).any():
        return schedule.most_threads
    return int(schedule.fixed[schedule.threads].max(initial=1))
