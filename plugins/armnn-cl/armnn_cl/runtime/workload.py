"""A plan as one caller runs it, with a queue and an arena. A run is upload, enqueue, download."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from armnn_core import InvalidArgumentException, RuntimeException
from armnn_core.backend import Array, Timing, Workload, sizes

from .caches import ResidentCaches
from .faults import abandon, driver_call, is_forked
from .launcher import Launcher
from .loaded import LoadedPlan, SavedPlan
from .plan import ARENA, Sized
from .reserves import Reserve
from .transfers import Downloads, Uploads

if TYPE_CHECKING:
    from armnn_core.backend import Subgraph

_NANOSECOND = 1e-9
_NO_FAULT = np.zeros(1, np.int32)

# What a forked child inherits, and must never hand back to the driver.
_open_workloads: weakref.WeakSet[DeviceWorkload] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: abandon([dict(vars(w)) for w in _open_workloads]))


class DeviceWorkload(Workload):
    """Shares only its plan with its clones, so that they run side by side on one device."""

    def __init__(self, loaded: LoadedPlan, subgraph: Subgraph) -> None:
        """Only a profile reads `subgraph`, to name the layers."""
        self._loaded, self._subgraph = loaded, subgraph
        plan, device = loaded.plan, loaded.device
        self._plan = plan
        self._queue = queue = cl.CommandQueue(device.context)
        self._launcher = Launcher(loaded, queue)
        has_headroom = plan.is_discrete and bool(plan.evaluate.symbols)
        allocate = partial(device.allocate, purpose="the tensors of a run")
        self._arena = Reserve(allocate, has_headroom=has_headroom)
        self._memories: list[cl.Buffer] = []
        """The arena and the weights, once the kernels are bound to them."""
        staging = {"is_staged": plan.is_discrete, "has_headroom": has_headroom}
        passing = [i for i in range(plan.input_count) if i not in plan.caches]
        self._uploads = Uploads(device, queue, passing, **staging)
        self._downloads = Downloads(device, queue, range(plan.output_count), **staging)
        self._caches = ResidentCaches(queue, plan.caches)
        self._values: sizes.Values = {}
        self._sized: Sized | None = None
        _open_workloads.add(self)
        if not plan.evaluate.symbols:  # A lack of memory then shows at load.
            self.resize({})
            self._fit_arena()

    def clone(self) -> DeviceWorkload:
        with driver_call("running"):
            return DeviceWorkload(self._loaded, self._subgraph)

    def save(self) -> SavedPlan:
        with driver_call("saving a plan"):
            return self._loaded.saved()

    def resize(self, values: sizes.Values) -> None:
        before, self._sized = self._sized, None
        sized = self._plan.at(values, before)
        with driver_call("running"):
            self._launcher.update(sized.changes)
        self._sized, self._values = sized, dict(values)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._run(inputs, outputs, self._launcher.enqueue)
        self._launcher.note_speed()

    def interrupt(self) -> None:
        self._launcher.is_interrupted = True

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        from armnn_core import layers
        from armnn_core.backend import Layer

        events: list[Any] = []
        marks = [perf_counter()]

        def enqueue_each() -> None:
            queue = self._loaded.device.profiling_queue()
            events.append(cl.enqueue_marker(queue))
            self._queue.finish()
            marks.append(perf_counter())
            try:
                events.extend(self._launcher.enqueue_timed(queue))
            finally:
                queue.finish()
            marks.append(perf_counter())

        self._run(inputs, outputs, enqueue_each)
        uploaded, computed, done = (x - marks[0] for x in (*marks[1:], perf_counter()))
        end = next(filter(None, events[1:]), events[0]).profile.start
        origin, remaining = end - uploaded / _NANOSECOND, iter(events[1:])
        upload, download = (Layer(x, layers.MemCopy(), (), ()) for x in ("upload", "download"))
        timings = [Timing((upload,), 0, uploaded)]
        for positions, call_count in self._plan.steps:
            own = list(filter(None, islice(remaining, call_count)))
            start, end = (own[0].profile.start, own[-1].profile.end) if own else (end, end)
            seconds = (start - origin) * _NANOSECOND, (end - start) * _NANOSECOND
            timings.append(Timing(tuple(self._subgraph.layers[i] for i in positions), *seconds))
        return [*timings, Timing((download,), computed, done - computed)]

    def release_memory(self) -> None:
        if is_forked():  # It is the parent's.
            return
        with driver_call("running"):
            self._memories = []
            for holder in self._arena, self._uploads, self._downloads:
                holder.release()
            self._queue.finish()  # The driver frees pinned memory only once it has unmapped it.

    def close(self) -> None:
        vars(self).clear()

    def _fit_arena(self) -> Sized:
        sized = self._sized
        assert sized
        if not (self._arena.suits(sized.arena_size) and self._memories):
            self._memories = []
            self._caches.forget()
            try:
                arena = self._arena.replace(sized.arena_size)
            except RuntimeException:  # A run can do without the pinned memory.
                self.release_memory()
                arena = self._arena.replace(sized.arena_size)
            if self._plan.constants:
                cl.enqueue_copy(self._queue, arena, self._plan.constants)
            self._launcher.bind(memories := [arena, *self._loaded.weights])
            self._memories = memories
        return sized

    def _run(
        self, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Callable[[], None]
    ) -> None:
        self._launcher.is_interrupted = False
        fault = np.zeros(1, np.int32)
        with driver_call("running"):
            sized, memories = self._fit_arena(), self._memories
            inputs = (*inputs, np.frombuffer(sized.tables, np.uint8), _NO_FAULT)
            outputs, split = (*outputs, fault), self._plan.input_count
            try:
                pending = self._caches.refresh(memories[ARENA], sized, inputs)
                pending += self._uploads.start(memories, sized.extents[:split], inputs)
                enqueue()
                pending += self._downloads.start(memories, sized.extents[split:], outputs)
            finally:
                # Even after Ctrl-C, the device must be done with the caller's arrays.
                self._queue.finish()
        self._downloads.collect(outputs)
        if fault[0]:
            message, shown = self._plan.faults[fault[0] - 1]
            raise InvalidArgumentException(f"{message} {', '.join(map(str, shown(self._values)))}")
        self._caches.confirm()
