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
from .records import ListEvaluator
from .traits import DeviceClass

_HEADROOM = 16
_SMALL_ALLOCATION = 16 << 20


class Sized(NamedTuple):
    """What the open sizes of a plan come to at one call."""

    arena_size: int
    tables: bytes
    ends: list[tuple[Region, int]]
    """The place and the bytes of each input, and then of each output."""
    grids: list[list[int]]
    """The work items of each call."""
    arguments: list[bytes]
    """The struct of each call."""


class Plan:
    """Built programs, weights on the device, and the numbers of each launch as sizes."""

    def __init__(
        self, builder: PlanBuilder, inputs: Sequence[Storage], outputs: Sequence[Storage]
    ) -> None:
        self.device, self.traits = builder.device, builder.traits
        self.steps, self.faults = tuple(builder.steps), tuple(builder.faults)
        self.input_count = len(inputs)
        launches = [launch for step in self.steps for launch in step.launches]
        layout = place([inputs, *(launch.storages for launch in launches), outputs])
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
        self._end_memories = [memory for memory, _, _ in ends]
        self._tables = layout.tables.layout
        self._structs = [call.arguments.layout for call in self.calls]
        self._evaluate = ListEvaluator(
            [
                [layout.size + builder.spare_bytes, *(limit.size for limit in self._limits)],
                [offset for _, offset, _ in ends],
                [size for _, _, size in ends],
                layout.tables.numbers,
                *(call.grid for call in self.calls),
                *(call.arguments.numbers for call in self.calls),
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

    def at(self, values: sizes.Values) -> Sized:
        (arena_size, *limited), offsets, end_sizes, tables, *per_call = self._evaluate(values)
        for size, (_, most, unit) in zip(limited, self._limits):
            if size > most:
                raise _too_large(f"it takes up to {most:,} {unit}, not {size:,}")
        grids, arguments = per_call[: len(self.calls)], per_call[len(self.calls) :]
        ends = list(zip(map(Region, self._end_memories, offsets), end_sizes))
        try:
            structs = [layout.pack(*numbers) for layout, numbers in zip(self._structs, arguments)]
            return Sized(arena_size, self._tables.pack(*tables), ends, grids, structs)
        except struct.error:
            raise _too_large("a size or a stride does not fit 32 bits") from None


def _too_large(problem: str) -> RuntimeException:
    return RuntimeException(
        f"this call is too large for GpuAcc: {problem}; use smaller inputs or another backend"
    )
