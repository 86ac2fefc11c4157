"""Lays out the memory of a plan's steps, and lists their numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armnn_core.backend import plan_memory, sizes
from armnn_neon.native.kernel import Field
from armnn_neon.native.memory import ALIGNMENT, FAULT_STORAGE, SLACK, Buffer, Scratch, Storage
from armnn_neon.native.schedule import (
    ARENA,
    FAULTS,
    FIRST_TABLE,
    NUMBER,
    Repeat,
    Schedule,
    TableCall,
    Words,
)


@dataclass(frozen=True)
class Step:
    function: int
    fields: list[Field]
    tasks: int
    threads: int
    exact: bool
    label: object
    occupied: Sequence[Buffer]
    """What must have its own memory during this step."""

    @property
    def storages(self) -> list[Storage]:
        return [buffer.resolved().storage for buffer in self.occupied]


class Stretch(NamedTuple):
    """Steps that are repeated, and the bytes by which each window moves for each item."""

    steps: range
    whole: int
    part: int
    windows: Mapping[Storage, int]


class _Numbers:
    """Gives each distinct number a position. Open ones come last, so they count from the end."""

    def __init__(self) -> None:
        self.fixed: dict[int, int] = {}
        self.open: dict[int, int] = {}

    def __call__(self, number: int) -> int:
        if isinstance(number, int):
            return self.fixed.setdefault(number, len(self.fixed))
        return self.open.setdefault(number, -1 - len(self.open))


def lay_out(
    steps: Sequence[Step],
    places: Mapping[Storage, int],
    stretches: Sequence[Stretch],
    threads: int,
    checks: Sequence[tuple[str, str]],
    kept: Sequence[object],
) -> Schedule:
    """`places` are the storages that are the caller's arrays, as in `Schedule.places`."""
    uses = [step.storages for step in steps]
    ours = dict.fromkeys(x for storages in uses for x in storages if x not in places)
    tables = [x for x in ours if x.table]
    constants = {x: x.content for x in ours if x.content is not None}
    segments = {x: FIRST_TABLE + index for index, x in enumerate([*tables, *constants])}
    segments[FAULT_STORAGE] = FAULTS
    arena = plan_memory(uses, {x: x.nbytes for x in ours if x not in segments})

    position = _Numbers()
    rows: list[tuple[int, int, int]] = []  # For each field: its number, segment and place.
    starts, scratch_sizes = [0], {0: None}
    for step in steps:
        scratch, size = _lay_out_scratch(step.fields)
        scratch_sizes[size] = None
        for field in step.fields:
            if isinstance(field, Buffer):
                storage, offset = (buffer := field.resolved()).storage, buffer.offset
                if storage in places:
                    rows.append((position(offset), NUMBER, places[storage]))
                elif storage in segments:
                    rows.append((position(offset), segments[storage], -1))
                else:
                    rows.append((position(arena.offsets[storage] + offset), ARENA, -1))
            else:
                number = scratch[field] if isinstance(field, Scratch) else _bits(field)
                rows.append((position(number), NUMBER, -1))
        starts.append(len(rows))

    columns = _words(rows).reshape(-1, 3).T.copy()
    parts: dict[str, Any] = {
        "tasks": _words([position(step.tasks) for step in steps]),
        "threads": _words([position(step.threads) for step in steps]),
        "tables": tuple(_table_call(x, position) for x in tables),
        "repeats": tuple(_repeat(stretch, steps, position) for stretch in stretches),
        "arena_bytes": position(arena.size),
        "scratch_bytes": position(sizes.maximum(*scratch_sizes)),
    }
    return Schedule(
        fixed=_words(list(position.fixed)),
        open=sizes.Evaluator(reversed(position.open)),
        functions=_words([step.function for step in steps]),
        starts=_words(starts),
        labels=tuple(step.label for step in steps),
        fields=columns[0],
        segments=columns[1],
        places=columns[2],
        constants=tuple(constants.values()),
        most_threads=threads,
        checks=tuple(checks),
        kept=(*kept, *constants),
        **parts,
    )


def _words(numbers: Sequence[Any]) -> Words:
    return np.array(numbers, np.int64)


def _bits(number: Any) -> int:
    """A NumPy scalar lies in the low bytes of its field."""
    if not isinstance(number, np.generic):
        return number
    return int.from_bytes(number.tobytes().ljust(8, b"\0"), "little", signed=True)


def _lay_out_scratch(fields: list[Field]) -> tuple[dict[Scratch, int], int]:
    """The offset of each scratch argument within a thread's memory, and the size of that."""
    offsets: dict[Scratch, int] = {}
    size = 0
    for field in fields:
        if isinstance(field, Scratch) and field not in offsets:
            offsets[field] = size
            nbytes = sizes.maximum(field.count, 0) * np.dtype(field.dtype).itemsize + SLACK
            size += sizes.ceil_divide(nbytes, ALIGNMENT) * ALIGNMENT
    return offsets, size


def _table_call(storage: Storage, position: _Numbers) -> TableCall:
    assert storage.table
    function, *arguments = storage.table
    listed = tuple(position(x) if sizes.is_open(x) else x for x in arguments)
    return TableCall(
        function, listed, tuple(i for i, x in enumerate(arguments) if sizes.is_open(x))
    )


def _repeat(stretch: Stretch, steps: Sequence[Step], position: _Numbers) -> Repeat:
    fields = [field for index in stretch.steps for field in steps[index].fields]
    strides = [stretch.windows.get(x.storage, 0) if isinstance(x, Buffer) else 0 for x in fields]
    positions = _words([position(stride) for stride in strides])
    return Repeat(stretch.steps, position(stretch.whole), position(stretch.part), positions)
