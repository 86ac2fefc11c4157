"""A list of kernel calls, and the laying out of their memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_core.backend import plan_memory
from armnn_neon.kernels.transfer import copy_bytes
from armnn_neon.native.kernel import Field, Kernel
from armnn_neon.native.memory import ALIGNMENT, SLACK, Buffer, Scratch, Storage, aligned_bytes
from armnn_neon.native.pool import MAX_TASKS, STEP
from armnn_neon.native.runner import BINDING, Run, native_run

# What each thread adds to the cost of sharing a step.
_CYCLES_PER_THREAD = 750
_CYCLES_PER_TASK = 12000
_TASKS_PER_THREAD = 8

_Place = tuple[int, int]
"""One of the caller's arrays: 0 for an input or 1 for an output, and its position."""


@dataclass(frozen=True)
class _Step:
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


class Plan:
    """Steps in the order in which they run. Each has ended before the next begins."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.label: object = ()
        """What the steps added from now on are reported as."""
        self.checks: list[Callable[[], None]] = []
        """Called after each run, to raise what its kernels have reported."""
        self._steps: list[_Step] = []
        self._inputs: list[Storage] = []

    def threads_for(self, cycles: float) -> int:
        """How many threads are worth having for work that takes one about `cycles`."""
        return int(max(1, min(self.threads, math.sqrt(cycles / _CYCLES_PER_THREAD))))

    def task_count(self, cycles: float) -> int:
        """Into how many equal tasks such work is best cut."""
        threads = self.threads_for(cycles)
        if threads == 1:
            return 1
        return threads * int(max(1, min(_TASKS_PER_THREAD, cycles / threads // _CYCLES_PER_TASK)))

    def split(self, count: int, cycles: float, multiple: int = 1) -> tuple[int, int]:
        """Cut `count` items into tasks: how many, and the items of each but the last."""
        chunk = multiple * max(1, -(-count // (multiple * self.task_count(cycles))))
        return -(-count // chunk), chunk

    def add(self, kernel: Kernel, tasks: int, cycles: float, /, **arguments: object) -> None:
        """Call `kernel` for each of `tasks`, which together take one core about `cycles`."""
        if tasks > MAX_TASKS:
            raise ValueError(f"a step of {tasks} tasks is more than the pool can count")
        if tasks:
            function, fields = kernel.bind(arguments)
            threads = min(tasks, self.threads_for(cycles))
            buffers = [field for field in fields if isinstance(field, Buffer)]
            self._steps.append(
                _Step(function, fields, tasks, threads, kernel.exact, self.label, buffers)
            )

    @contextmanager
    def repeated(self, count: int, windows: Sequence[Storage]) -> Iterator[None]:
        """The steps added in this block run `count` times, and each time `windows` move on.

        A window is a part of its host, and moves by its own size. Nothing else that the steps
        write may be read after them.
        """

        def moved(field: Field, turn: int) -> Field:
            if isinstance(field, Buffer) and field.storage in windows:
                return replace(field, offset=field.offset + turn * field.storage.nbytes)
            return field

        first = len(self._steps)
        yield
        # Memory is planned for the first turn, with the windows' hosts in use throughout.
        hosts = [_bytes(window) for window in windows]
        steps = [replace(step, occupied=[*step.occupied, *hosts]) for step in self._steps[first:]]
        self._steps[first:] = steps + [
            replace(step, fields=[moved(field, turn) for field in step.fields], occupied=())
            for turn in range(1, count)
            for step in steps
        ]

    def copy(self, source: Buffer, target: Buffer, nbytes: int) -> None:
        """Add a step that copies consecutive bytes."""
        cycles = nbytes / 16
        tasks, chunk = self.split(nbytes, cycles, ALIGNMENT)
        source, target = source.view(np.uint8), target.view(np.uint8)
        self.add(copy_bytes, tasks, cycles, source=source, target=target, count=nbytes, chunk=chunk)

    def input(self, dtype: np.dtype[np.generic], count: int) -> Buffer:
        """The caller's next input."""
        buffer = Buffer.empty(dtype, count)
        self._inputs.append(buffer.storage)
        return buffer

    def move(self, source: Buffer, target: Buffer, nbytes: int) -> None:
        """As `copy`, but if it can, have `source` written to `target` in the first place.

        No step may write that part of `target` afterwards.
        """
        storage = source.resolved().storage
        if self._is_movable(storage, nbytes) and storage is not target.resolved().storage:
            storage.host = target
        else:
            self.copy(source, target, nbytes)

    def finish(self, outputs: Sequence[tuple[Buffer, int]]) -> "Schedule":
        """Give everything an address. `outputs` are the results, with their sizes in bytes."""
        places = self._place_arrays(outputs)
        return Schedule(self._steps, places, self.threads, self.checks)

    def _is_movable(self, storage: Storage, nbytes: int) -> bool:
        return storage.nbytes == nbytes and storage.content is None and storage not in self._inputs

    def _place_arrays(self, outputs: Sequence[tuple[Buffer, int]]) -> dict[Storage, _Place]:
        """Use the caller's arrays in place, or copy those that a kernel may read beyond."""
        overread = {storage for step in self._steps if not step.exact for storage in step.storages}
        places: dict[Storage, _Place] = {}
        computing, self._steps = self._steps, []
        self.label = computing[0].label if computing else self.label
        for position, storage in enumerate(self._inputs):
            theirs = Storage(storage.nbytes) if storage in overread else storage
            places[theirs] = (0, position)
            if theirs is not storage:
                self.copy(_bytes(theirs), _bytes(storage), storage.nbytes)
        self._steps += computing
        self.label = computing[-1].label if computing else self.label
        for position, (buffer, nbytes) in enumerate(outputs):
            storage = buffer.resolved().storage
            if not self._is_movable(storage, nbytes) or storage in overread or storage in places:
                storage = Storage(nbytes)
                self.copy(buffer, _bytes(storage), nbytes)
            places[storage] = (1, position)
        return places


def _bytes(storage: Storage) -> Buffer:
    return Buffer(storage, np.dtype(np.uint8))


class Schedule:
    """A finished plan: native tables, and the memory that they point to."""

    def __init__(
        self,
        steps: list[_Step],
        places: dict[Storage, _Place],
        threads: int,
        checks: Sequence[Callable[[], None]],
    ) -> None:
        self._checks = checks
        self._labels = [step.label for step in steps]
        arena, addresses = _lay_out_arena(steps, places)
        scratch_offsets = [_lay_out_scratch(step.fields) for step in steps]
        scratch_stride = max((size for _, size in scratch_offsets), default=0)
        scratch = aligned_bytes(threads * scratch_stride)
        records = np.zeros(sum(len(step.fields) for step in steps), np.int64)
        base, used = records.ctypes.data, 0
        rows, bindings = [], []
        for step, (offsets, _) in zip(steps, scratch_offsets):
            row = (step.function, base + 8 * used, step.tasks, step.threads)
            rows.append((*row, scratch.ctypes.data, scratch_stride))
            for index, field in enumerate(step.fields, used):
                if isinstance(field, Scratch):
                    records[index] = offsets[field]
                elif not isinstance(field, Buffer):
                    records[index : index + 1].view(field.dtype)[0] = field
                elif (buffer := field.resolved()).storage in places:
                    bindings.append((base + 8 * index, *places[buffer.storage], buffer.offset))
                else:
                    records[index] = addresses[buffer.storage] + buffer.offset
            used += len(step.fields)
        self._steps = np.array(rows, STEP)
        self._bindings = np.array(bindings, BINDING)
        self._memory = (arena, scratch, records, steps)

    def runner(self, steps: slice = slice(None)) -> Run:
        """The native function that runs all the steps, or some consecutive ones."""
        run = native_run(self._steps[steps], self._bindings, self._memory)
        checks = self._checks if steps.stop in (None, len(self._steps)) else ()

        def checked(inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> None:
            run(inputs, outputs)
            for check in checks:
                check()

        return checked if checks else run

    def parts(self) -> list[tuple[Any, Run]]:
        """Each label, with a function that runs its steps."""
        parts, first = [], 0
        for label, steps in groupby(self._labels):
            end = first + len(list(steps))
            parts.append((label, self.runner(slice(first, end))))
            first = end
        return parts


def _lay_out_arena(
    steps: list[_Step], places: dict[Storage, _Place]
) -> tuple[NDArray[np.uint8], dict[Storage, int]]:
    """The arena, and the address of each storage that is not the caller's."""
    uses = [step.storages for step in steps]
    ours = dict.fromkeys(x for storages in uses for x in storages if x not in places)
    layout = plan_memory(uses, {x: x.nbytes for x in ours if x.content is None})
    arena = aligned_bytes(layout.size)
    return arena, {
        x: arena.ctypes.data + layout.offsets[x] if x.content is None else x.content.ctypes.data
        for x in ours
    }


def _lay_out_scratch(fields: list[Field]) -> tuple[dict[Scratch, int], int]:
    """The offset of each scratch argument within a thread's memory, and the size of that."""
    offsets: dict[Scratch, int] = {}
    size = 0
    for field in fields:
        if isinstance(field, Scratch) and field not in offsets:
            offsets[field] = size
            size += field.count * np.dtype(field.dtype).itemsize + SLACK
            size += -size % ALIGNMENT
    return offsets, size
