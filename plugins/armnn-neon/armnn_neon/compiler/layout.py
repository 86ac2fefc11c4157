"""Lays out the memory of a plan's steps, and lists their numbers."""

import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_core.backend import plan_memory, sizes
from armnn_neon.compiler.library import cache_key, images_of
from armnn_neon.kernels.arguments import Field
from armnn_neon.kernels.buffers import FAULT_STORAGE, Buffer, Scratch, Storage
from armnn_neon.kernels.dispatch import RUN, SERVE
from armnn_neon.runtime.memory import ALIGNMENT, SLACK
from armnn_neon.runtime.schedule import (
    ARENA,
    FAULTS,
    FIRST_TABLE,
    NUMBER,
    ZERO,
    Repeat,
    Schedule,
    TableCall,
    Upgrade,
    Words,
)
from armnn_neon.runtime.target import processor
from armnn_neon.simd.tracing import Variant


class Step(NamedTuple):
    function: Variant
    fields: list[Field]
    tasks: int
    threads: int
    exact: bool
    label: object
    occupied: Sequence[Buffer]
    """What must have its own memory during this step."""
    special: Variant | None
    unit: object
    """Steps of one unit are specialised together."""
    is_general_only: bool

    @property
    def storages(self) -> list[Storage]:
        return [buffer.resolved().storage for buffer in self.occupied]


class Stretch(NamedTuple):
    """Steps that are repeated, and the bytes by which each window moves for each item."""

    steps: range
    whole: int
    part: int
    windows: Mapping[Storage, int]


class _Numbers(dict[int, int]):
    """Gives each distinct number a position. Open ones come last, so they count from the end."""

    def __init__(self) -> None:
        super().__init__({0: ZERO})
        self.fixed = [0]
        self.open: list[int] = []

    def __missing__(self, number: int) -> int:
        is_open = sizes.is_open(number)
        (self.open if is_open else self.fixed).append(number)
        self[number] = position = -len(self.open) if is_open else len(self.fixed) - 1
        return position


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

    routines = dict.fromkeys(x for step in steps for x in step.fields if type(x) is Variant)
    functions = {x: i for i, x in enumerate(routines | dict.fromkeys(x.function for x in steps))}
    first_routine = FIRST_TABLE + len(tables) + len(constants)

    position = _Numbers()
    numbers: list[int] = []
    pointers: list[tuple[int, int, int]] = []  # For each buffer: its field, segment and place.
    starts, scratch_sizes = [0], {0: None}
    for step in steps:
        scratch = _ScratchLayout()
        for field in step.fields:
            if type(field) is int:
                number = field
            elif isinstance(field, Buffer):
                storage, number = (buffer := field.resolved()).storage, buffer.offset
                if storage in places:
                    pointers.append((len(numbers), NUMBER, places[storage]))
                elif storage in segments:
                    pointers.append((len(numbers), segments[storage], -1))
                else:
                    pointers.append((len(numbers), ARENA, -1))
                    number += arena.offsets[storage]
            elif isinstance(field, Scratch):
                number = scratch[field]
            elif isinstance(field, Variant):
                pointers.append((len(numbers), first_routine + functions[field], -1))
                number = 0
            else:
                number = _bits(field) if isinstance(field, np.generic) else field
            numbers.append(number)
        scratch_sizes[scratch.size] = None
        starts.append(len(numbers))

    columns = np.tile(_words([[NUMBER], [-1]]), len(numbers))
    listed = _words(pointers).reshape(-1, 3).T
    columns[:, listed[0]] = listed[1:]
    parts: dict[str, Any] = {
        "fields": _words(list(map(position.__getitem__, numbers))),
        "tasks": _words([position[step.tasks] for step in steps]),
        "threads": _words([position[step.threads] for step in steps]),
        "tables": tuple(_table_call(x, position) for x in tables),
        "repeats": tuple(_repeat(stretch, steps, position) for stretch in stretches),
        "arena_bytes": position[arena.size],
        "scratch_bytes": position[sizes.maximum(*scratch_sizes)],
    }
    keys = {x: cache_key(x) for x in dict.fromkeys(step.special for step in steps) if x}
    dispatch = [RUN, SERVE] if threads > 1 else [RUN]
    images = images_of([*functions, *dispatch], threads)
    return Schedule(
        processor=processor().name,
        images=tuple(images[: len(functions)]),
        routines=len(routines),
        upgrades=tuple(_upgrades(steps, keys)),
        recipes={key: pickle.dumps(x) for x, key in keys.items()},
        dispatch=tuple(images[len(functions) :]),
        fixed=_words(position.fixed),
        open=sizes.Evaluator(reversed(position.open)),
        functions=_words([functions[step.function] for step in steps]),
        starts=_words(starts),
        labels=tuple(step.label for step in steps),
        segments=columns[0],
        places=columns[1],
        constants=tuple(constants.values()),
        most_threads=threads,
        checks=tuple(checks),
        kept=(*kept, *constants),
        **parts,
    )


def _upgrades(steps: Sequence[Step], keys: Mapping[Variant, str]) -> Iterator[Upgrade]:
    for _, unit in itertools.groupby(enumerate(steps), lambda pair: pair[1].unit):
        members = dict(unit)
        if special := {at: keys[x.special] for at, x in members.items() if x.special}:
            needless = tuple(at for at, x in members.items() if x.is_general_only)
            yield Upgrade(tuple(special), tuple(special.values()), needless)


def _words(numbers: Sequence[Any]) -> Words:
    return np.array(numbers, np.int64)


def _bits(number: np.generic) -> int:
    """A NumPy scalar lies in the low bytes of its field."""
    return int.from_bytes(number.tobytes().ljust(8, b"\0"), "little", signed=True)


class _ScratchLayout(dict[Scratch, int]):
    """The offset of each of a step's scratch arguments within a thread's memory of `size` bytes."""

    size = 0

    def __missing__(self, scratch: Scratch) -> int:
        self[scratch] = offset = self.size
        nbytes = sizes.maximum(scratch.count, 0) * np.dtype(scratch.dtype).itemsize + SLACK
        self.size += sizes.ceil_divide(nbytes, ALIGNMENT) * ALIGNMENT
        return offset


def _table_call(storage: Storage, position: _Numbers) -> TableCall:
    assert storage.table
    function, *arguments = storage.table
    listed = tuple(position[x] if sizes.is_open(x) else x for x in arguments)
    return TableCall(
        function, listed, tuple(i for i, x in enumerate(arguments) if sizes.is_open(x))
    )


def _repeat(stretch: Stretch, steps: Sequence[Step], position: _Numbers) -> Repeat:
    fields = [field for index in stretch.steps for field in steps[index].fields]
    strides = [stretch.windows.get(x.storage, 0) if isinstance(x, Buffer) else 0 for x in fields]
    positions = _words([position[stride] for stride in strides])
    return Repeat(stretch.steps, position[stretch.whole], position[stretch.part], positions)
