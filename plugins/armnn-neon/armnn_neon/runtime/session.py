"""One caller's memory for a schedule, and the native tables that point into it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_core import InvalidArgumentException
from armnn_core.backend import sizes
from armnn_neon.runtime.memory import aligned_bytes
from armnn_neon.runtime.pool import MAX_TASKS
from armnn_neon.runtime.runner import Run, native_run, own_functions
from armnn_neon.runtime.schedule import ARENA, FAULT, FAULTS, FIRST_TABLE, Schedule, Words
from armnn_neon.runtime.step_tables import SCRATCH, StepTables

Arrays = Sequence[NDArray[Any]]


class Session:
    """`resize` writes a call's sizes and addresses into the records that the kernels read."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._fault = np.zeros(1, FAULT).view(np.int64)
        self._memory = dict.fromkeys(
            (ARENA, SCRATCH, *range(FIRST_TABLE, FIRST_TABLE + len(schedule.tables))),
            aligned_bytes(0),
        )
        self._bases = np.zeros(
            FIRST_TABLE + len(schedule.tables) + len(schedule.constants) + 1, np.int64
        )
        self._bases[FAULTS] = self._fault.ctypes.data
        self._bases[list(self._memory)] = self._memory[ARENA].ctypes.data
        self._bases[FIRST_TABLE + len(schedule.tables) : SCRATCH] = [
            x.ctypes.data for x in schedule.constants
        ]
        self._arguments: dict[int, list[Any]] = {}
        """Those that each table was made for."""
        self._task_counts = set(schedule.tasks.tolist())
        """The positions of the distinct ones, which are few: a model's blocks repeat."""
        self._thread_counts = set(schedule.threads.tolist())
        self._native: StepTables | None = None
        self._runs: dict[int, Run] = {}
        """By the most threads of a step. It is emptied when the tables or any memory move."""
        if schedule.open.symbols:  # The first sizes that are worth threads must compile nothing.
            own_functions(threaded=schedule.most_threads > 1)

    def resize(self, values: sizes.Values) -> Run:
        """The function that runs all the steps at these sizes. Earlier ones must not be called."""
        schedule = self._schedule
        numbers = schedule.numbers(values)
        if (tasks := max(map(numbers.item, self._task_counts), default=0)) > MAX_TASKS:
            raise ValueError(f"a step of {tasks} tasks is more than the pool can count")
        self._reserve(ARENA, numbers.item(schedule.arena_bytes))
        self._reserve(SCRATCH, numbers.item(schedule.scratch_bytes) * schedule.most_threads)
        self._fill_tables(numbers)
        repeats = [x for x in schedule.repeats if numbers.item(x.whole) > numbers.item(x.part)]
        if self._native is None or repeats or self._native.has_repeats:
            self._runs.clear()
            self._native = StepTables(schedule, repeats, numbers)
        if self._runs:
            self._native.update(numbers)
        else:
            self._native.fill(numbers, self._bases)
        threads = max([1, *map(numbers.item, self._thread_counts)])
        if threads not in self._runs:
            self._runs[threads] = self._runner(self._native, slice(None))
        return self._runs[threads]

    def parts(self) -> list[tuple[Any, Run]]:
        """Each label that has work to do, with a function that runs its steps."""
        assert self._native is not None
        parts, end = [], 0
        for label, steps in groupby(self._schedule.labels[step] for step in self._native.order):
            span = slice(end, end := end + len(list(steps)))
            if self._native.steps["tasks"][span].any():
                parts.append((label, self._runner(self._native, span)))
        return parts

    def _runner(self, tables: StepTables, steps: slice) -> Run:
        memory = (self._schedule, self._fault, *self._memory.values())
        run = native_run(tables.steps[steps], tables.bindings, memory)
        checks, fault = self._schedule.checks, self._fault

        def checked(inputs: Arrays, outputs: Arrays) -> None:
            fault[0] = 0
            run(inputs, outputs)
            if fault[0]:
                found, index, size = fault.tolist()
                name, problem = checks[found - 1]
                raise InvalidArgumentException(f"{name}: {problem.format(index=index, size=size)}")

        return checked if checks else run

    def _fill_tables(self, numbers: Words) -> None:
        """Only those whose arguments have changed."""
        for segment, call in enumerate(self._schedule.tables, FIRST_TABLE):
            arguments = list(call.arguments)
            for index in call.open:
                arguments[index] = numbers.item(arguments[index])
            if arguments != self._arguments.pop(segment, None):
                content = np.ascontiguousarray(call.function(*arguments)).reshape(-1).view(np.uint8)
                self._reserve(segment, len(content))
                self._memory[segment][: len(content)] = content
            self._arguments[segment] = arguments

    def _reserve(self, segment: int, nbytes: int) -> None:
        """Doubling keeps a growing input from allocating on every call."""
        if nbytes > (held := len(self._memory[segment])):
            self._runs.clear()
            memory = aligned_bytes(max(nbytes, 2 * held))
            self._memory[segment], self._bases[segment] = memory, memory.ctypes.data
