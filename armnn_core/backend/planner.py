"""Offsets in one arena, from the lifetimes of buffers."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ..graph.sizes import ceil_divide, is_open, maximum, typical

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class MemoryPlan(Generic[Key]):
    """Where each buffer starts in an arena of `size` bytes."""

    offsets: dict[Key, int]
    size: int


def plan_memory(
    steps: Iterable[Iterable[Key]], sizes: Mapping[Key, int], *, alignment: int = 64
) -> MemoryPlan[Key]:
    """Place the buffers of `sizes` so that those in use at one time never overlap.

    Each of `steps` lists the buffers that it reads or writes. A buffer lives from its first step
    to its last. Those that have no size, or no step, are left out. Open sizes give open offsets.
    """
    first: dict[Key, int] = {}
    last: dict[Key, int] = {}
    for step, keys in enumerate(steps):
        for key in keys:
            if key in sizes:
                first.setdefault(key, step)
                last[key] = step

    fixed = _pack([key for key in first if not is_open(sizes[key])], sizes, first, last, alignment)
    offsets, size = fixed.offsets, fixed.size
    for slot in _slots([key for key in first if is_open(sizes[key])], sizes, first, last):
        offsets.update(dict.fromkeys(slot, size))
        room = maximum(*dict.fromkeys(sizes[key] for key in slot), 0)
        size += ceil_divide(room, alignment) * alignment
    return MemoryPlan(offsets, size)


def _slots(
    keys: list[Key], sizes: Mapping[Key, int], first: Mapping[Key, int], last: Mapping[Key, int]
) -> list[list[Key]]:
    """Groups of buffers that never live at one time. Each group has the room of its largest."""
    slots: list[list[Key]] = []
    busy: list[int] = []  # For each slot, one bit for each step.
    for key in sorted(keys, key=lambda key: -typical(sizes[key])):
        life = (2 << last[key]) - (1 << first[key])
        index = next((i for i, steps in enumerate(busy) if not steps & life), len(busy))
        if index == len(busy):
            slots.append([])
            busy.append(0)
        slots[index].append(key)
        busy[index] |= life
    return slots


def _pack(
    keys: list[Key],
    sizes: Mapping[Key, int],
    first: Mapping[Key, int],
    last: Mapping[Key, int],
    alignment: int,
) -> MemoryPlan[Key]:
    """Largest first, each into the lowest gap between the placed buffers that live beside it."""
    order = sorted(keys, key=lambda key: -sizes[key])
    born = np.array([first[key] for key in order], np.int32)
    dies = np.array([last[key] for key in order], np.int32)
    starts, ends = np.zeros((2, len(order)), np.int64)
    for i, key in enumerate(order):
        size = -(-sizes[key] // alignment) * alignment
        beside = np.flatnonzero((born[:i] <= dies[i]) & (dies[:i] >= born[i]))
        beside = beside[np.argsort(starts[beside], kind="stable")]
        floors = np.concatenate([[0], np.maximum.accumulate(ends[beside])])
        fits = np.append(starts[beside] - floors[:-1] >= size, True)
        starts[i] = floors[fits.argmax()]
        ends[i] = starts[i] + size
    return MemoryPlan(dict(zip(order, starts.tolist())), int(ends.max(initial=0)))
