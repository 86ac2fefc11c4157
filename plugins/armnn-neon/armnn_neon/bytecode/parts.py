"""The bytecode that runs one of CpuAcc's schedules.

Its steps and their arguments lie in registers. They are written anew only when the part's sizes or
its memory have changed; otherwise a run writes just the addresses of its inputs and outputs.
"""

from collections.abc import Sequence
from string import Formatter
from typing import Any

from armnn_core.backend import control
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import assembler
from armnn_neon.bytecode.machine import Machine
from armnn_neon.bytecode.numbers import register_of
from armnn_neon.bytecode.statements import Registers, loop, unless, when, when_changed
from armnn_neon.kernels.opcodes import Op
from armnn_neon.runtime import patches, records
from armnn_neon.runtime.schedule import Repeat


class PartCode:
    """For one instruction of a block."""

    def __init__(self, machine: Machine, part: control.Part) -> None:
        self._machine, self._schedule = machine, machine.schedule_of(part)
        self._patches = patches.Patches(self._schedule, len(self._schedule.open.sizes))
        self._listed = machine.patches_of(part, self._patches)
        self._terms = Registers(self._patches.term_count)
        self._records = Registers(self._patches.count)
        self._fault = Registers(records.FAULT.itemsize // 8)
        self._open: list[Any] = []

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """They are addresses."""
        schedule, first_place = self._schedule, self._patches.first_place
        self._set_sizes()
        for place in sorted(set(schedule.places.tolist()) - {-1}):
            self._terms[first_place + place] = (inputs, outputs)[place % 2][place // 2]
        for term in (x for shifts in self._patches.shifts for x in shifts.values()):
            self._terms[term] = 0
        self._set_memory()
        self._patch(self._patches.moving)
        if schedule.checks:
            self._fault[0] = 0
        done = 0
        for repeat, shifts in zip(schedule.repeats, self._patches.shifts):
            self._run_steps(range(done, done := repeat.steps.stop))
            self._run_further_parts(repeat, shifts)
        self._run_steps(range(done, len(schedule.tasks)))
        if schedule.checks:
            self._report()

    def _number(self, position: int) -> Any:
        if position >= 0:
            return self._schedule.fixed.item(position)
        term = self._terms[self._patches.first_table + position]
        return numbers.between(term, self._open[position])

    def _set_sizes(self) -> None:
        machine, schedule = self._machine, self._schedule
        if not schedule.open.sizes and not schedule.tables:
            self._check_tasks()
            return
        with when_changed(*machine.sizes.of(schedule.open.symbols)), machine.sizes.scope():
            self._open = machine.sizes.of(schedule.open.sizes)
            for term, number in enumerate(self._open, patches.FIRST_NUMBER):
                self._terms[term] = number
            self._check_tasks()
            for term, table in enumerate(schedule.tables, self._patches.first_table):
                operands = list(table.arguments)
                for index in table.open:
                    operands[index] = schedule.open.sizes[operands[index]]
                self._terms[term] = machine.table(table.function, operands, table.function)
            self._terms[patches.ARENA] = 0  # This has `_set_memory` write all the records.

    def _check_tasks(self) -> None:
        for tasks in map(self._number, sorted(set(self._schedule.tasks.tolist()))):
            problem = "a step of ", tasks, " tasks is more than the pool can count"
            self._machine.require(tasks <= records.MAX_TASKS, *problem)

    def _set_memory(self) -> None:
        machine, schedule, terms = self._machine, self._schedule, self._terms
        arena = machine.arena.holding(self._number(schedule.arena_bytes))
        each = self._number(schedule.scratch_bytes)
        scratch = machine.scratch.holding(each * schedule.most_threads)
        is_same = numbers.all_of([terms[patches.ARENA] == arena, terms[patches.SCRATCH] == scratch])
        with unless(is_same):
            terms[patches.DATA], terms[patches.CODE] = machine.data, machine.code
            terms[patches.ARENA], terms[patches.SCRATCH] = arena, scratch
            terms[patches.RECORDS] = self._records.address()
            terms[patches.FAULT] = self._fault.address()
            self._patch(self._patches.count)

    def _patch(self, count: int) -> None:
        operands = self._listed, count, self._records.first
        assembler().emit(Op.PATCH, self._terms.first, *map(register_of, operands))

    def _run_steps(self, span: range) -> None:
        if span:
            first = len(self._schedule.fields) + records.STEP.itemsize // 8 * span.start
            assembler().emit(Op.STEPS, self._records.first + first, register_of(len(span)))

    def _run_further_parts(self, repeat: Repeat, shifts: dict[int, int]) -> None:
        """The steps have run for the first part of a batch. The last overlaps the one before it."""
        whole, part = self._number(repeat.whole), numbers.largest(self._number(repeat.part), 1)
        if numbers.bounds(whole > part)[1] == 0:
            return
        for start in loop(whole, start=part, step=part):
            first = numbers.smallest(start, whole - part)
            for stride, term in shifts.items():
                self._terms[term] = numbers.unbounded(first) * numbers.unbounded(
                    self._number(stride)
                )
            self._patch(self._patches.moving)
            self._run_steps(repeat.steps)

    def _report(self) -> None:
        found, index, size = (self._fault[x] for x in range(3))
        with when(found):
            for number, (name, problem) in enumerate(self._schedule.checks, 1):
                fields: dict[Any, Any] = {"index": index, "size": size, None: ""}
                pieces = (y for x in Formatter().parse(problem) for y in (x[0], fields[x[1]]))
                self._machine.require(found != number, f"{name}: ", *pieces)
