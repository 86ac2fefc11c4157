"""The code that runs one of CpuAcc's schedules.

The library holds the schedule's records as they would be if all addresses and open sizes were 0.
A run copies them, and adds to each word the terms that a list of patches names.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armnn_neon.kernels import teams
from armnn_neon.kernels.dispatch import run_steps
from armnn_neon.runtime.records import FAULT, MAX_TASKS, STEP
from armnn_neon.runtime.schedule import ARENA, FAULTS, FIRST_TABLE, NUMBER, Repeat, Schedule
from armnn_neon.simd import Pointer, Value, Variable, at_most, constant, loop, when
from armnn_neon.simd.threads import call

from . import numbers
from .formulas import Sizes
from .numbers import Number, word
from .writer import INSTANCE, Status, Writer, literal


def patch(records: Value, patches: Value, terms: Value) -> None:
    """The patches are their count, and then for each a word's position and a term's."""
    words, listed = Pointer.at(records, np.int64), Pointer.at(patches, np.int32)
    for index in loop(listed[0].to(np.int64)):
        at, term = (listed[2 * index + x].to(np.int64) for x in (1, 2))
        words[at] = words[at] + Pointer.at(terms, np.int64)[term]


def steps(instance: Value, first: Value, count: Value) -> None:
    field = Pointer.at(instance, INSTANCE).field
    leader = teams.Leader(teams.Pool(field("pool").load()), field("threads").load(), field("stop"))
    run_steps(Pointer.at(first, STEP), count, leader, field("stop"), lambda: None)
    leader.leave()


def run_schedule(
    writer: Writer,
    sizes: Sizes,
    schedule: Schedule,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
) -> None:
    """`inputs` and `outputs` are addresses."""
    listed = [*schedule.fixed.tolist(), *sizes.of(schedule.open.sizes)]
    for tasks in set(schedule.tasks.tolist()):
        writer.require(listed[tasks] <= MAX_TASKS, Status.OVER_LIMIT, "a step has too many tasks")
    records = writer.records.holding(8 * len(schedule.fields) + STEP.itemsize * len(schedule.tasks))
    sums = _fields(writer, sizes, schedule, listed, (inputs, outputs))
    scratch_bytes = listed[schedule.scratch_bytes]
    scratch = writer.scratch.holding(scratch_bytes * schedule.most_threads)
    for step, function in enumerate(schedule.functions.tolist()):
        record = {
            "function": [writer.code, writer.kernel(schedule.images[function])],
            "arguments": [records, 8 * schedule.starts.item(step)],
            "tasks": [listed[schedule.tasks[step]]],
            "threads": [listed[schedule.threads[step]]],
            "scratch": [scratch],
            "scratch_stride": [scratch_bytes],
        }
        sums += [record[name] for name in STEP.names or ()]
    plain = np.array([sum(x for x in terms if _is_plain(x)) for terms in sums], np.int64)
    call("memcpy", records, writer.data + writer.constant(plain.tobytes()), plain.nbytes)
    _add(
        writer,
        records,
        ((at, x) for at, terms in enumerate(sums) for x in terms if not _is_plain(x)),
    )
    fault = Pointer.at(writer.fault.holding(FAULT.itemsize), FAULT)
    fault.field("found").store(constant(0))
    done = 0
    for repeat in schedule.repeats:
        _run(writer, schedule, records, range(done, done := repeat.steps.stop))
        _run_further_parts(writer, schedule, records, repeat, listed)
    _run(writer, schedule, records, range(done, len(schedule.tasks)))
    _report(writer, schedule, fault)


def _is_plain(term: Any) -> bool:
    return not isinstance(term, Number | Value)


def _fields(
    writer: Writer,
    sizes: Sizes,
    schedule: Schedule,
    listed: Sequence[Any],
    sides: Sequence[Sequence[Value]],
) -> list[list[Any]]:
    """For each field, the terms that it is the sum of."""
    arena, fault = writer.arena.holding(listed[schedule.arena_bytes]), writer.fault.holding(0)
    bases: dict[int, list[Any]] = {NUMBER: [], ARENA: [arena], FAULTS: [fault]}
    further: list[list[Any]] = []
    for function, arguments, positions in schedule.tables:
        operands = [
            schedule.open.sizes[x] if i in positions else x for i, x in enumerate(arguments)
        ]
        further.append([sizes.table(function, operands, function)])
    further += ([writer.data, writer.constant(x)] for x in schedule.constants)
    further += ([writer.code, writer.kernel(x)] for x in schedule.images[: schedule.routines])
    bases.update(enumerate(further, FIRST_TABLE))
    columns = (x.tolist() for x in (schedule.fields, schedule.segments, schedule.places))
    return [
        [listed[position], *(bases[segment] if place < 0 else [sides[place % 2][place // 2]])]
        for position, segment, place in zip(*columns)
    ]


def _add(writer: Writer, records: Value, additions: Iterable[tuple[int, Any]]) -> None:
    """Add each term to the word at its position."""
    terms: dict[int, tuple[int, Any]] = {}
    patches = [(at, terms.setdefault(id(x), (len(terms), x))[0]) for at, x in additions]
    stored = Pointer.at(address := writer.terms.holding(8 * len(terms)), np.int64)
    for position, term in terms.values():
        stored[position] = word(term)
    content = np.append(len(patches), patches).astype(np.int32).tobytes()
    call("armnn_patch", records, writer.data + writer.constant(content), address)


def _run(writer: Writer, schedule: Schedule, records: Value, span: range) -> None:
    first = records + (8 * len(schedule.fields) + STEP.itemsize * span.start)
    call("armnn_steps", writer.instance.address, first, len(span))


def _run_further_parts(
    writer: Writer, schedule: Schedule, records: Value, repeat: Repeat, listed: Sequence[Any]
) -> None:
    """The steps have run for the first part of a batch. The last overlaps the one before it."""
    whole, part = listed[repeat.whole], numbers.largest(listed[repeat.part], 1)
    if numbers.bounds(whole > part)[1] == 0:
        return
    earlier = Variable(constant(0))
    for start in loop(word(whole), start=word(part), step=word(part)):
        first = at_most(start, word(whole - part))
        shifts = {x: word(listed[x]) * (first - earlier.value) for x in set(repeat.strides) if x}
        moved = enumerate(repeat.strides, schedule.starts.item(repeat.steps.start))
        _add(writer, records, ((at, shifts[x]) for at, x in moved if x))
        _run(writer, schedule, records, repeat.steps)
        earlier.value = first


def _report(writer: Writer, schedule: Schedule, fault: Pointer) -> None:
    found = fault.record()
    with when(found.found.differs(0)):
        for number, (name, problem) in enumerate(schedule.checks, 1):
            order = sorted(("index", "size"), key=lambda x: problem.find(f"{{{x}}}") % 1000)
            message = f"{literal(name)}: {literal(problem).format(index='%lld', size='%lld')}"
            values = (getattr(found, x) for x in order)
            writer.require(found.found.differs(number), Status.BAD_DATA, message, *values)
