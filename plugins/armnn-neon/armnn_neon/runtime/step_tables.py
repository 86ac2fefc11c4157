"""The native tables of a schedule: its steps, their records of arguments, and the bindings."""

from collections.abc import Sequence

import numpy as np

from armnn_neon.runtime.records import BINDING, STEP
from armnn_neon.runtime.schedule import NUMBER, ZERO, Repeat, Schedule, Words

SCRATCH = -1
"""The segment of the threads' scratch memory, whose base comes last."""


class StepTables:
    """Each word is a constant, plus one of a call's numbers, plus the base of a segment.

    New sizes change few of them, so `update` costs far less than `fill`.
    """

    def __init__(
        self, schedule: Schedule, addresses: Words, repeats: Sequence[Repeat], numbers: Words
    ) -> None:
        """`addresses` are those of the schedule's images.

        `repeats` are those that have several parts. They tie the tables to these `numbers`.
        """
        self.has_repeats = bool(repeats)
        self.order, starts, fields, shifts = _unrolled(schedule, repeats, numbers)
        """For each of `steps`, which of the schedule's it is."""
        bound = np.flatnonzero((places := schedule.places[fields]) >= 0)
        nbytes = 8 * len(fields), len(self.order) * STEP.itemsize, len(bound) * BINDING.itemsize
        ends = np.cumsum(nbytes) // 8
        self._words = np.empty(ends[-1], np.int64)
        self._constants, self._positions, self._segments = recipe = np.empty(
            (3, ends[-1]), np.int64
        )
        recipe[:] = [[0], [ZERO], [NUMBER]]
        recipe[:, : ends[0]] = shifts, schedule.fields[fields], schedule.segments[fields]

        self.steps = self._words[ends[0] : ends[1]].view(STEP)
        constant, position, segment = (x[ends[0] : ends[1]].view(STEP) for x in recipe)
        constant["function"] = addresses[schedule.functions[self.order]]
        constant["arguments"] = self._words.ctypes.data + 8 * starts
        position["tasks"] = schedule.tasks[self.order]
        position["threads"] = schedule.threads[self.order]
        segment["scratch"], position["scratch_stride"] = SCRATCH, schedule.scratch_bytes

        self.bindings = self._words[ends[1] :].view(BINDING)
        constant, position, _ = (x[ends[1] :].view(BINDING) for x in recipe)
        constant["field"] = self._words.ctypes.data + 8 * bound
        constant["position"], constant["side"] = divmod(places[bound], 2)
        constant["offset"], position["offset"] = recipe[:2, bound]

        self._open = np.flatnonzero(self._positions < 0)
        self._open_positions, self._open_origins = self._positions[self._open], self._open[:0]

    def fill(self, numbers: Words, bases: Words) -> None:
        origins = self._constants + bases[self._segments]
        self._words[:] = origins + numbers[self._positions]
        self._open_origins = origins[self._open]

    def update(self, numbers: Words) -> None:
        """As `fill`, with the bases that it was last given."""
        self._words[self._open] = self._open_origins + numbers[self._open_positions]


def _unrolled(schedule: Schedule, repeats: Sequence[Repeat], numbers: Words) -> tuple[Words, ...]:
    """The steps in order with the first field of each, and the fields with what each moves by."""
    order, starts = np.arange(len(schedule.functions)), schedule.starts[:-1]
    fields, shifts = np.arange(len(schedule.fields)), np.zeros_like(schedule.fields)
    for repeat in reversed(repeats):
        # Each further part has its own records. The last one overlaps the one before it.
        whole, part = numbers[[repeat.whole, repeat.part]].tolist()
        firsts = np.minimum(np.arange(part, whole, part), whole - part)[:, None]
        own = np.array(repeat.steps, np.int64)
        low, high = schedule.starts[[repeat.steps.start, repeat.steps.stop]]
        records = len(fields) + (high - low) * np.arange(len(firsts))[:, None]
        starts = np.insert(starts, repeat.steps.stop, (records + starts[own] - low).ravel())
        order = np.insert(order, repeat.steps.stop, np.tile(own, len(firsts)))
        fields = np.append(fields, np.tile(np.arange(low, high), len(firsts)))
        shifts = np.append(shifts, firsts * numbers[repeat.strides])
    return order, starts, fields, shifts
