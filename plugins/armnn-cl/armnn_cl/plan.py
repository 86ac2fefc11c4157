"""A compiled subgraph as immutable data, which serves any sizes and any number of sessions."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from armnn_core import RuntimeException
from armnn_core.backend import sizes

from .arena import place
from .binding import build
from .builder import Limit, PlanBuilder
from .launch import MOST_ELEMENTS, Region, Storage
from .records import ListEvaluator, Pool
from .traits import DeviceClass

_FEW_OUTPUTS = 4  # More than these lie side by side, to come back in one transfer.
_HEADROOM = 16
_SMALL_ALLOCATION = 16 << 20


class Sized(NamedTuple):
    """What the open sizes of a plan come to at one call."""

    arena_size: int
    tables: bytes
    ends: list[tuple[Region, int]]
    """The place and the bytes of each input, and then of each output."""
    caches: list[tuple[int, int]]
    """The positions in each of `Plan.caches` before a run, and after it."""
    numbers: tuple[list[int], list[int]]
    """What the next `Plan.at` compares with."""
    changes: list[tuple[int, list[int], bytes]]
    """The number, the work items and the struct of each call that differs from before."""


class Plan:
    """Built programs, weights on the device, and the numbers of each launch as sizes."""

    def __init__(
        self, builder: PlanBuilder, inputs: Sequence[Storage], outputs: Sequence[Storage]
    ) -> None:
        self.device, self.traits = builder.device, builder.traits
        self.steps, self.faults = tuple(builder.steps), tuple(builder.faults)
        self.input_count = len(inputs)
        launches = [launch for step in self.steps for launch in step.launches]
        self.caches = [i for i, x in enumerate(inputs) if x in builder.caches]
        """The inputs that stay in the arena from run to run."""
        adjacent = outputs if len(outputs) > _FEW_OUTPUTS else ()
        uses = [inputs, *(launch.storages for launch in launches), outputs]
        layout = place(uses, [*builder.caches, *adjacent])
        self.calls = tuple(build(self.device, self.traits, x, layout.regions) for x in launches)
        self.constants = layout.constants
        """What follows the tables in an arena."""

        self._kept = tuple(builder.kept)
        indexed = {x.elements for launch in launches for x in launch.storages}
        self._limits = (
            *builder.limits,
            *(Limit(x, MOST_ELEMENTS, "elements in a tensor") for x in indexed if sizes.is_open(x)),
        )
        ends = [(*layout.regions[x], x.size) for x in (*inputs, *outputs)]
        self._ends, self._end_count = Pool(ends), len(ends)
        self._tables = layout.tables.layout
        self._structs = [call.arguments.layout for call in self.calls]
        self._pool = Pool([(*call.grid, *call.arguments.numbers) for call in self.calls])
        self._evaluate = ListEvaluator(
            [
                [layout.size + builder.spare_bytes, *(limit.size for limit in self._limits)],
                layout.tables.numbers,
                [size for i in self.caches for size in builder.caches[inputs[i]]],
                self._pool.open_sizes,
                self._ends.open_sizes,
            ]
        )
        self.symbols = self._evaluate.symbols

    def room_for(self, size: int, held: int) -> int:
        """The bytes to allocate for ``size``, when the ``held`` ones no longer do.

        Doubling keeps growth rare. A discrete GPU's driver takes milliseconds over even a small
        allocation, so there a small one that may have to grow is made larger at once.
        """
        if self.symbols and self.traits.device_class is DeviceClass.DISCRETE:
            size = max(size, min(_HEADROOM * size, _SMALL_ALLOCATION))
        return max(size, 2 * held)

    def at(self, values: sizes.Values, before: Sized | None = None) -> Sized:
        (arena_size, *limited), tables, held, numbers, end_numbers = self._evaluate(values)
        for size, (_, most, unit) in zip(limited, self._limits):
            if size > most:
                raise _too_large(f"it takes up to {most:,} {unit}, not {size:,}")
        caches, changes = list(zip(held[::2], held[1::2])), []
        ends = list(before.ends) if before else [(Region(None), 0)] * self._end_count
        for end, (memory, offset, size) in self._ends.changed(
            end_numbers, before.numbers[1] if before else None
        ):
            ends[end] = Region(memory, offset), size
        try:
            for call, own in self._pool.changed(numbers, before.numbers[0] if before else None):
                rank = len(self.calls[call].grid)
                changes.append((call, own[:rank], self._structs[call].pack(*own[rank:])))
            return Sized(
                arena_size,
                self._tables.pack(*tables),
                ends,
                caches,
                (numbers, end_numbers),
                changes,
            )
        except struct.error:
            raise _too_large("a size or a stride does not fit 32 bits") from None


def _too_large(problem: str) -> RuntimeException:
    return RuntimeException(
        f"this call is too large for GpuAcc: {problem}; use smaller inputs or another backend"
    )
