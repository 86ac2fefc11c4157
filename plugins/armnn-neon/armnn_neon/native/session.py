"""One caller's memory for a schedule, and the native tables that point into it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_core import InvalidArgumentException
from armnn_core.backend import sizes
from armnn_neon.native.memory import aligned_bytes, aligned_copy
from armnn_neon.native.pool import MAX_TASKS, STEP
from armnn_neon.native.runner import BINDING, Run, native_run
from armnn_neon.native.schedule import ARENA, FAULT, FAULTS, FIRST_TABLE, Schedule, Words

Arrays = Sequence[NDArray[Any]]


class Session:
    """`resize` writes a call's sizes and addresses into the records that the kernels read."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._arena = self._scratch = aligned_bytes(0)
        self._fault = np.zeros(1, FAULT).view(np.int64)
        self._tables: list[tuple[Any, NDArray[np.uint8]]] = [(None, self._arena)] * len(
            schedule.tables
        )
        self._bases = np.zeros(
            FIRST_TABLE + len(schedule.tables) + len(schedule.constants), np.int64
        )
        self._bases[FAULTS] = self._fault.ctypes.data
        self._bases[FIRST_TABLE + len(schedule.tables) :] = [
            x.ctypes.data for x in schedule.constants
        ]
        self._bound = np.flatnonzero(schedule.places >= 0)
        self._order = np.zeros(0, np.int64)
        self._steps, self._bindings = np.zeros(0, STEP), np.zeros(0, BINDING)
        self._memory: object = None

    def resize(self, values: sizes.Values) -> Run:
        """The function that runs all the steps at these sizes. Earlier ones must not be called."""
        schedule = self._schedule
        numbers = schedule.numbers(values)
        tasks, stride = numbers[schedule.tasks], int(numbers[schedule.scratch_bytes])
        if tasks.max(initial=0) > MAX_TASKS:
            raise ValueError(f"a step of {tasks.max()} tasks is more than the pool can count")
        self._memory = None
        self._arena = _grown(self._arena, int(numbers[schedule.arena_bytes]))
        self._scratch = _grown(self._scratch, stride * schedule.most_threads)
        self._bases[ARENA] = self._arena.ctypes.data
        self._fill_tables(numbers)
        records = numbers[schedule.fields] + self._bases[schedule.segments]
        order = np.flatnonzero(tasks > 0)
        starts, bound, places = schedule.starts[order], self._bound, schedule.places[self._bound]

        for repeat in reversed(schedule.repeats):
            whole, part = numbers[[repeat.whole, repeat.part]].tolist()
            if whole <= part:
                continue
            # Each further part has its own records. The last one overlaps the one before it.
            firsts = np.minimum(np.arange(part, whole, part), whole - part)[:, None]
            low, high = schedule.starts[[repeat.steps.start, repeat.steps.stop]]
            shifts = len(records) - low + (high - low) * np.arange(len(firsts))[:, None]
            records = np.append(records, records[low:high] + firsts * numbers[repeat.strides])
            inside = (bound >= low) & (bound < high)
            places = np.append(places, np.tile(places[inside], len(firsts)))
            bound = np.append(bound, bound[inside] + shifts)
            own = np.flatnonzero((order >= repeat.steps.start) & (order < repeat.steps.stop))
            after = own[-1] + 1 if len(own) else 0
            starts = np.insert(starts, after, (starts[own] + shifts).ravel())
            order = np.insert(order, after, np.tile(order[own], len(firsts)))

        base = records.ctypes.data
        self._order = order
        self._steps = _table(
            STEP,
            schedule.functions[order],
            base + 8 * starts,
            tasks[order],
            numbers[schedule.threads[order]],
            self._scratch.ctypes.data,
            stride,
        )
        self._bindings = _table(BINDING, base + 8 * bound, places & 1, places >> 1, records[bound])
        self._memory = (schedule, self._arena, self._scratch, self._fault, records, [*self._tables])
        return self._runner(slice(None))

    def parts(self) -> list[tuple[Any, Run]]:
        """Each label, with a function that runs its steps."""
        parts, first = [], 0
        for label, steps in groupby(self._schedule.labels[step] for step in self._order):
            end = first + len(list(steps))
            parts.append((label, self._runner(slice(first, end))))
            first = end
        return parts

    def _runner(self, steps: slice) -> Run:
        run = native_run(self._steps[steps], self._bindings, self._memory)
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
        for position, call in enumerate(self._schedule.tables):
            arguments = list(call.arguments)
            for index in call.open:
                arguments[index] = numbers.item(arguments[index])
            if arguments != self._tables[position][0]:
                table = aligned_copy(call.function(*arguments))
                self._tables[position] = (arguments, table)
                self._bases[FIRST_TABLE + position] = table.ctypes.data


def _grown(memory: NDArray[np.uint8], nbytes: int) -> NDArray[np.uint8]:
    """Doubling keeps a growing input from allocating on every call."""
    return memory if nbytes <= len(memory) else aligned_bytes(max(nbytes, 2 * len(memory)))


def _table(dtype: np.dtype[np.void], *columns: Words | int) -> NDArray[np.void]:
    table = np.empty((np.size(columns[0]), len(columns)), np.int64)
    for index, column in enumerate(columns):
        table[:, index] = column
    return table.view(dtype)[:, 0]
