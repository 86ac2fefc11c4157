"""A list of kernel calls, whose sizes may be open."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from armnn_core.backend import sizes
from armnn_neon.compiler.layout import Step, Stretch, lay_out
from armnn_neon.kernels.buffers import FAULT_STORAGE, Buffer, Storage
from armnn_neon.kernels.faults import Check
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.kernels.transfer import copy_bytes
from armnn_neon.runtime.formulas.tasks import split_evenly, task_count, threads_for
from armnn_neon.runtime.memory import ALIGNMENT
from armnn_neon.runtime.records import FAULT
from armnn_neon.runtime.schedule import Schedule

_OUT_OF_RANGE = "index {index} is out of range for an axis of size {size}"


def cycles_of(count: int, each: float) -> int:
    """The cycles of `count` items. Multiplying an open size by a float would pin it."""
    return count * round(each * 256) // 256 if sizes.is_open(count) else round(count * each)


class Plan:
    """Steps in the order in which they run. Each has ended before the next begins."""

    def __init__(self, threads: int, kernels: str = "tiered") -> None:
        """`kernels` is the backend's option of that name."""
        self.threads, self._kernels = threads, kernels
        self._unit: object = None
        self._is_general_only = False
        self.label: object = ()
        """What the steps added from now on are reported as."""
        self.kept: list[object] = []
        """Results of `shared` that must live as long as the schedule, beyond its constants."""
        self.transformed_bytes = 0
        """Those of the weights that are held a second time, for Winograd's algorithm."""
        self._checks: list[tuple[str, str]] = []
        self._condition = True
        self.steps: list[Step] = []
        self._stretches: list[Stretch] = []
        self._inputs: list[Storage] = []
        self._tables: dict[tuple[Any, ...], Storage] = {}

    def threads_for(self, cycles: float) -> int:
        return 1 if self.threads == 1 else sizes.computed(threads_for, self.threads, cycles)

    def task_count(self, cycles: float) -> int:
        return 1 if self.threads == 1 else sizes.computed(task_count, self.threads, cycles)

    def split(self, count: int, cycles: float, multiple: int = 1) -> tuple[int, int]:
        """Cut `count` items into tasks: how many, and the items of each but the last."""
        if self.threads == 1:
            return sizes.select(count > 0, 1, 0), sizes.maximum(
                sizes.ceil_divide(count, multiple), 1
            ) * multiple
        return sizes.computed(split_evenly, self.threads, count, cycles, multiple)

    def add(self, kernel: Kernel, tasks: int, cycles: float, /, **arguments: object) -> None:
        """Call `kernel` for each of `tasks`, which together take one core about `cycles`."""
        if (tasks := sizes.select(self._condition, tasks, 0)) != 0:
            function, special, fields = kernel.bind(arguments)
            if self._kernels == "specialised":
                function = special or function
            if self._kernels != "tiered" or self._is_general_only:
                special = None
            threads = sizes.minimum(tasks, self.threads_for(cycles)) if self.threads > 1 else 1
            buffers = [field for field in fields if type(field) is Buffer]
            tiers = special, self._unit or object(), self._is_general_only
            self.steps.append(
                Step(function, fields, tasks, threads, kernel.exact, self.label, buffers, *tiers)
            )

    def add_copies(self, steps: Sequence[Step], moved: Callable[[Buffer], Buffer]) -> None:
        """Add earlier steps again, with other buffers. Each is a unit of its own."""
        for step in steps:
            fields = [moved(x) if type(x) is Buffer else x for x in step.fields]
            buffers = [x for x in fields if type(x) is Buffer]
            self.steps.append(
                step._replace(fields=fields, label=self.label, occupied=buffers, unit=object())
            )

    @contextmanager
    def specialised_together(self) -> Iterator[None]:
        """The steps added in this block all keep their general kernels, or all change them."""
        self._unit = object()
        try:
            yield
        finally:
            self._unit = None

    @contextmanager
    def general_only(self) -> Iterator[None]:
        """The steps added in this block are needless once those of their unit are specialised."""
        self._is_general_only = True
        try:
            with self.only_where(self._kernels != "specialised"):
                yield
        finally:
            self._is_general_only = False

    @contextmanager
    def only_where(self, condition: bool) -> Iterator[None]:
        """The steps added in this block have no tasks at the sizes that fail `condition`.

        Their kernels are compiled at once, so a later size compiles nothing.
        """
        outer, self._condition = self._condition, self._condition & condition
        try:
            yield
        finally:
            self._condition = outer

    def table(
        self, function: Callable[..., NDArray[Any]], dtype: DTypeLike, *arguments: Any
    ) -> Buffer:
        """`function(*arguments)`, made anew whenever open arguments change, at that call's cost.

        It is a function of a module, with hashable arguments, and never raises.
        """
        if (key := (function, *arguments)) not in self._tables:
            is_open = sizes.is_open(*arguments)
            made = Storage(0, table=key) if is_open else Buffer.of(function(*arguments)).storage
            self._tables[key] = made
        return Buffer(self._tables[key], np.dtype(dtype))

    def check(self, name: str, problem: str = _OUT_OF_RANGE) -> Check:
        """Where a kernel reports a fault, as the two numbers that `problem` is formatted with."""
        self._checks.append((name, problem))
        return Check(Buffer(FAULT_STORAGE, FAULT), len(self._checks))

    @contextmanager
    def repeated(self, whole: int, part: int, windows: Mapping[Storage, int]) -> Iterator[None]:
        """The steps added in this block are for `part` items, and run until `whole` are done.

        A window is a part of its host, and moves by so many bytes for each item. Nothing else that
        the steps write may be read after them. The last part may repeat some items.
        """
        first = len(self.steps)
        with self.only_where(whole > 0):
            yield
        # Memory is planned for the first part, with the windows' hosts in use throughout.
        hosts = [_bytes(window) for window in windows]
        self.steps[first:] = [
            step._replace(occupied=[*step.occupied, *hosts]) for step in self.steps[first:]
        ]
        self._stretches.append(Stretch(range(first, len(self.steps)), whole, part, windows))

    def copy(self, source: Buffer, target: Buffer, nbytes: int) -> None:
        """Add a step that copies consecutive bytes."""
        cycles = nbytes // 16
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

    def finish(self, outputs: Sequence[tuple[Buffer, int]]) -> Schedule:
        """`outputs` are the results, with their sizes in bytes."""
        places = self._place_arrays(outputs)
        return lay_out(self.steps, places, self._stretches, self.threads, self._checks, self.kept)

    def _is_movable(self, storage: Storage, nbytes: int) -> bool:
        return storage.nbytes == nbytes and storage.content is None and storage not in self._inputs

    def _place_arrays(self, outputs: Sequence[tuple[Buffer, int]]) -> dict[Storage, int]:
        """Use the caller's arrays in place, or copy those that a kernel may read beyond."""
        overread = {storage for step in self.steps if not step.exact for storage in step.storages}
        places: dict[Storage, int] = {}
        computing, self.steps = self.steps, []
        self.label = computing[0].label if computing else self.label
        for position, storage in enumerate(self._inputs):
            theirs = Storage(storage.nbytes) if storage in overread else storage
            places[theirs] = 2 * position
            if theirs is not storage:
                self.copy(_bytes(theirs), _bytes(storage), storage.nbytes)
        shift = len(self.steps)
        self._stretches = [
            x._replace(steps=range(x.steps.start + shift, x.steps.stop + shift))
            for x in self._stretches
        ]
        self.steps += computing
        self.label = computing[-1].label if computing else self.label
        for position, (buffer, nbytes) in enumerate(outputs):
            storage = buffer.resolved().storage
            if not self._is_movable(storage, nbytes) or storage in overread or storage in places:
                storage = Storage(nbytes)
                self.copy(buffer, _bytes(storage), nbytes)
            places[storage] = 2 * position + 1
        return places


def _bytes(storage: Storage) -> Buffer:
    return Buffer(storage, np.dtype(np.uint8))
