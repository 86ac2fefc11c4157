"""A schedule with its machine code, for another process."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from armnn_neon.compiler import library
from armnn_neon.compiler.machine_code import toolchain
from armnn_neon.runtime import runner
from armnn_neon.runtime.memory import aligned_copy
from armnn_neon.runtime.schedule import Schedule

_SMALL_BYTES = 4096  # The core aligns only larger arrays.


class SavedSchedule(NamedTuple):
    schedule: Schedule
    """Its `functions` are positions in this one's."""
    functions: list[library.Function]
    toolchain: str

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        addresses, positions = np.unique(schedule.functions, return_inverse=True)
        own = runner.own_functions(threaded=schedule.most_threads > 1)
        functions = library.functions_at([*addresses.tolist(), *own])
        return cls(replace(schedule, functions=positions, kept=()), functions, toolchain())

    def restored(self, threads: int) -> Schedule | None:
        """None if it was made for another processor, or another number of threads."""
        schedule = self.schedule
        if (self.toolchain, schedule.most_threads) != (toolchain(), threads):
            return None
        addresses = np.array(library.adopt(self.functions), np.int64)
        constants = tuple(
            aligned_copy(x) if x.nbytes <= _SMALL_BYTES else x for x in schedule.constants
        )
        return replace(schedule, functions=addresses[schedule.functions], constants=constants)
