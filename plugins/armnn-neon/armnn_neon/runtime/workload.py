"""One caller's memory for a schedule, and the native tables that point into it."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from itertools import groupby
from time import perf_counter
from typing import TYPE_CHECKING, Self

import numpy as np

from armnn_core import InvalidArgumentException
from armnn_core.backend import BackendFault, Timing, Workload
from armnn_neon.runtime import images
from armnn_neon.runtime.arena import Arena
from armnn_neon.runtime.memory import aligned_copy
from armnn_neon.runtime.records import FAULT, MAX_TASKS
from armnn_neon.runtime.runner import Run, native_run
from armnn_neon.runtime.schedule import ARENA, FAULTS, FIRST_TABLE, Schedule, Words
from armnn_neon.runtime.specialising import COMPILER, Specialiser
from armnn_neon.runtime.step_tables import SCRATCH, StepTables
from armnn_neon.runtime.tables import Table

if TYPE_CHECKING:
    from collections.abc import Sequence

    from armnn_core.backend import Array, Subgraph, sizes

_SMALL_BYTES = 4096  # The core aligns only larger arrays when it restores them.


class NativeWorkload(Workload):
    """`resize` writes a call's sizes and addresses into the records that the kernels read."""

    def __init__(self, schedule: Schedule | Specialiser, subgraph: Subgraph) -> None:
        """Only `profile` looks at the subgraph, which a stored model reads when it is asked."""
        self.specialiser = schedule if isinstance(schedule, Specialiser) else Specialiser(schedule)
        self._is_final = self.specialiser.is_done
        self._subgraph, schedule = subgraph, self.specialiser.schedule
        try:
            self._adopt(schedule)
            self._dispatch = images.load(schedule.dispatch)
        except OSError as error:
            raise BackendFault(str(error)) from error
        self._fault = np.zeros(1, FAULT).view(np.int64)
        self._stop = np.zeros(1, np.int64)
        first_constant = FIRST_TABLE + len(schedule.tables)
        fixed = [
            *(x.ctypes.data for x in schedule.constants),
            *self._addresses[: schedule.routines],
        ]
        self._bases = np.zeros(first_constant + len(fixed) + 1, np.int64)
        self._bases[FAULTS] = self._fault.ctypes.data
        self._bases[first_constant:SCRATCH] = fixed
        self.release_memory()
        if not schedule.open.symbols:
            self.resize({})

    def _adopt(self, schedule: Schedule) -> None:
        self._addresses = np.array(images.load(schedule.images), np.int64)
        self._schedule = schedule
        self._task_counts = set(schedule.tasks.tolist())
        """The positions of the distinct ones, which are few: a model's blocks repeat."""
        self._thread_counts = set(schedule.threads.tolist())

    def release_memory(self) -> None:
        self._run: Run = _unsized
        self._runs: dict[int, Run] = {}
        """By the most threads of a step. It is emptied when the tables or any memory move."""
        self._native: StepTables | None = None
        self._arenas = {ARENA: Arena(), SCRATCH: Arena()}
        for segment, arena in self._arenas.items():
            self._bases[segment] = arena.memory.ctypes.data
        self._tables = [Table(call) for call in self._schedule.tables]

    @classmethod
    def restored(cls, saved: Schedule, subgraph: Subgraph) -> Self:
        constants = (aligned_copy(x) if x.nbytes <= _SMALL_BYTES else x for x in saved.constants)
        return cls(replace(saved, constants=tuple(constants)), subgraph)

    def save(self) -> Schedule:
        return replace(self._schedule, kept=())

    def clone(self) -> Workload:
        return NativeWorkload(self.specialiser, self._subgraph)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if self._is_final and not COMPILER.is_busy:
            self._run(inputs, outputs)
        else:
            self._run_while_specialising(inputs, outputs)

    def _run_while_specialising(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if not self._is_final and self.specialiser.is_done and self._run is not _unsized:
            self._is_final = True
            with contextlib.suppress(OSError):  # It may no longer make memory executable.
                self._adopt(self.specialiser.schedule)
            self._native = None
            self._set_sizes(self._numbers)
        start = perf_counter()
        if not COMPILER.is_busy or self._run is _unsized:
            self._run(inputs, outputs)
        else:
            with COMPILER.making_room(self._schedule.most_threads) as threads:
                self._run_on(threads)(inputs, outputs)
        if not self._is_final:
            self.specialiser.count(perf_counter() - start)

    def interrupt(self) -> None:
        self._stop[0] = 1

    def resize(self, values: sizes.Values) -> None:
        if self._run is _unsized or self._schedule.open.symbols:
            self._run = _unsized  # The earlier function holds the earlier arena.
            self._set_sizes(self._schedule.numbers(values))

    def _set_sizes(self, numbers: Words) -> None:
        schedule, self._numbers = self._schedule, numbers
        if (tasks := max(map(numbers.item, self._task_counts), default=0)) > MAX_TASKS:
            raise ValueError(f"a step of {tasks} tasks is more than the pool can count")
        self._reserve(ARENA, numbers.item(schedule.arena_bytes))
        self._reserve(SCRATCH, numbers.item(schedule.scratch_bytes) * schedule.most_threads)
        self._fill_tables(numbers)
        repeats = [x for x in schedule.repeats if numbers.item(x.whole) > numbers.item(x.part)]
        if self._native is None or repeats or self._native.has_repeats:
            self._runs.clear()
            self._native = StepTables(schedule, self._addresses, repeats, numbers)
        if self._runs:
            self._native.update(numbers)
        else:
            self._native.fill(numbers, self._bases)
        self._threads = max([1, *map(numbers.item, self._thread_counts)])
        self._run = self._run_on(self._threads)

    def _run_on(self, most_threads: int) -> Run:
        assert self._native is not None
        if (threads := min(most_threads, self._threads)) not in self._runs:
            self._runs[threads] = self._runner(self._native, slice(None), threads)
        return self._runs[threads]

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        assert self._native is not None
        parts, end = [], 0
        for label, steps in groupby(self._schedule.labels[step] for step in self._native.order):
            span = slice(end, end := end + len(list(steps)))
            if self._native.steps["tasks"][span].any():
                layers = tuple(self._subgraph.layers[position] for position in label)
                parts.append((layers, self._runner(self._native, span, self._threads)))
        marks = [perf_counter()]
        for _, run in parts:
            run(inputs, outputs)
            marks.append(perf_counter())
        return [
            Timing(layers, start - marks[0], end - start)
            for (layers, _), start, end in zip(parts, marks, marks[1:])
        ]

    def close(self) -> None:
        self.release_memory()
        del self._schedule, self.specialiser, self._subgraph

    def _runner(self, tables: StepTables, steps: slice, threads: int) -> Run:
        arenas = [arena.memory for arena in self._arenas.values()]
        memory = (self._schedule, self._fault, *arenas, *(x.memory for x in self._tables))
        chosen = tables.steps[steps]
        work = chosen.ctypes.data, len(chosen)
        threads = min(int(chosen["threads"].max(initial=1)), threads)
        run = native_run(
            self._dispatch, work, tables.bindings, self._stop, (chosen, memory), threads
        )
        checks, fault = self._schedule.checks, self._fault

        def checked(inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
            fault[0] = 0
            run(inputs, outputs)
            if fault[0]:
                found, index, size = fault.tolist()
                name, problem = checks[found - 1]
                raise InvalidArgumentException(f"{name}: {problem.format(index=index, size=size)}")

        return checked if checks else run

    def _fill_tables(self, numbers: Words) -> None:
        """Only those whose arguments have changed."""
        for segment, table in enumerate(self._tables, FIRST_TABLE):
            if table.fill(numbers):
                self._runs.clear()
                self._bases[segment] = table.memory.ctypes.data

    def _reserve(self, segment: int, nbytes: int) -> None:
        if (arena := self._arenas[segment]).reserve(nbytes):
            self._runs.clear()
            self._bases[segment] = arena.memory.ctypes.data


def _unsized(*_: object) -> None:
    raise RuntimeError("a workload must be resized before it runs")
