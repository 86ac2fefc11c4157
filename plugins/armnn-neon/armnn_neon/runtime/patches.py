"""How bytecode fills the records of a schedule: its steps' arguments, and then the steps.

Each word is a constant plus up to three terms, which are consecutive registers: the part's open
numbers, the addresses of its memory, and how far the parts of a batch have moved.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from armnn_neon.runtime import schedule as segments
from armnn_neon.runtime.bytecode import PATCH
from armnn_neon.runtime.records import STEP
from armnn_neon.runtime.schedule import ZERO, Schedule, Words

# The first terms. The addresses of constants count from DATA, and those of kernels from CODE.
NOTHING, DATA, CODE, RECORDS, ARENA, SCRATCH, FAULT, FIRST_NUMBER = range(8)


class Patches:
    """Those that change from one run of the steps to the next come first: `moving` of them."""

    def __init__(self, schedule: Schedule, open_count: int) -> None:
        self._schedule, self.open_count = schedule, open_count
        self.first_table = FIRST_NUMBER + open_count
        self.first_place = self.first_table + len(schedule.tables)
        self.term_count = self.first_place + int(schedule.places.max(initial=-1)) + 1
        self.shifts: list[dict[int, int]] = []
        """For each of the schedule's repeats: a term for each position of a stride."""
        self._shifted = np.zeros(len(schedule.fields), np.int64)
        for repeat in schedule.repeats:
            strides = dict.fromkeys(x for x in repeat.strides.tolist() if x != ZERO)
            self.shifts.append(terms := {x: i for i, x in enumerate(strides, self.term_count)})
            self.term_count += len(terms)
            fields = slice(*schedule.starts[[repeat.steps.start, repeat.steps.stop]])
            self._shifted[fields] = [terms.get(x, NOTHING) for x in repeat.strides.tolist()]
        self._moves = (schedule.places >= 0) | (self._shifted != NOTHING)
        self.moving = int(self._moves.sum())
        self.count = len(schedule.fields) + len(schedule.tasks) * STEP.itemsize // 8

    def listed(self, constants: Sequence[int], images: Sequence[int]) -> NDArray[np.void]:
        """Given where each of the schedule's constants and images lies."""
        schedule, patches = self._schedule, np.zeros(self.count, PATCH)
        patches["word"] = np.arange(self.count)
        fields, rest = np.split(patches, [len(schedule.fields)])
        bases = {segments.NUMBER: NOTHING, segments.ARENA: ARENA, segments.FAULTS: FAULT}
        terms = [*(bases[x] for x in sorted(bases)), *range(self.first_table, self.first_place)]
        offsets = np.array([0] * len(terms) + [*constants, *images], np.int64)
        terms += [DATA] * len(constants) + [CODE] * len(images)
        self._add_numbers(fields, schedule.fields)
        fields["constant"] += offsets[schedule.segments]
        places = self.first_place + schedule.places
        fields["b"] = np.where(schedule.places >= 0, places, np.take(terms, schedule.segments))
        fields["c"] = self._shifted

        names = STEP.names or ()
        steps = dict(zip(names, rest.reshape(-1, len(names)).T))
        steps["function"]["constant"] = np.array(images, np.int64)[schedule.functions]
        steps["arguments"]["constant"] = 8 * schedule.starts[:-1]
        for name, base in ("function", CODE), ("arguments", RECORDS), ("scratch", SCRATCH):
            steps[name]["b"] = base
        self._add_numbers(steps["tasks"], schedule.tasks)
        self._add_numbers(steps["threads"], schedule.threads)
        self._add_numbers(steps["scratch_stride"], np.array(schedule.scratch_bytes))
        return np.concatenate([fields[self._moves], fields[~self._moves], rest])

    def _add_numbers(self, patches: NDArray[np.void], positions: Words) -> None:
        """The positions of open numbers count back from their end."""
        patches["constant"] = self._schedule.fixed[np.maximum(positions, ZERO)]
        patches["a"] = np.where(positions < 0, self.first_table + positions, NOTHING)
