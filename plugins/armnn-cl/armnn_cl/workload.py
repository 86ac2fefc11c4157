"""A session of a plan as the core sees it. A run is upload, enqueue, download."""

import os
import sys
import weakref
from collections.abc import Callable, Sequence
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_core import InvalidArgumentException, layers
from armnn_core.backend import Array, Layer, Timing, Workload, sizes

from .caches import ResidentCaches
from .faults import abandon, driver_call
from .plan import Plan
from .session import Session
from .traits import DeviceClass
from .transfers import Downloads, PinnedMemory, Uploads

_NANOSECOND = 1e-9
_UPLOAD, _DOWNLOAD = (Layer(name, layers.MemCopy(), (), ()) for name in ("upload", "download"))
_NO_FAULT = np.zeros(1, np.int32)

# What a forked child inherits, and must never hand back to the driver.
_open_workloads: "weakref.WeakSet[DeviceWorkload]" = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: abandon([dict(vars(w)) for w in _open_workloads]))


class DeviceWorkload(Workload):
    """Shares only its plan with its clones, so that they run side by side on one device."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._session = Session(plan)
        self._queue = self._session.queue
        is_discrete = plan.traits.device_class is DeviceClass.DISCRETE
        up, down = (PinnedMemory(self._queue, plan.room_for) if is_discrete else None for _ in "ud")
        self._uploads, self._downloads = Uploads(self._queue, up), Downloads(self._queue, down)
        self._caches = ResidentCaches(self._queue, plan.caches)
        self._passing = [i for i in range(plan.input_count) if i not in plan.caches]
        self._values: sizes.Values = {}
        _open_workloads.add(self)
        if not plan.symbols:  # A lack of memory then shows at load.
            self.resize({})

    def clone(self) -> "DeviceWorkload":
        with driver_call("running"):
            return DeviceWorkload(self._plan)

    def resize(self, values: sizes.Values) -> None:
        with driver_call("running"):
            sized, arena = self._session.resize(values), self._session.arena
            self._uploads.aim(arena, {i: sized.ends[i] for i in self._passing})
            self._downloads.aim(arena, dict(enumerate(sized.ends[self._plan.input_count :])))
            self._caches.aim(arena, sized)
        self._values = dict(values)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._run(inputs, outputs, self._session.enqueue)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        events: list[Any] = []
        marks = [perf_counter()]

        def enqueue_each() -> None:
            queue = self._plan.device.profiling_queue()
            events.append(cl.enqueue_marker(queue))
            self._queue.finish()
            marks.append(perf_counter())
            try:
                events.extend(self._session.enqueue_timed(queue))
            finally:
                queue.finish()
            marks.append(perf_counter())

        self._run(inputs, outputs, enqueue_each)
        uploaded, computed, done = (x - marks[0] for x in (*marks[1:], perf_counter()))
        end = next(filter(None, events[1:]), events[0]).profile.start
        origin, remaining = end - uploaded / _NANOSECOND, iter(events[1:])
        timings = [Timing((_UPLOAD,), 0, uploaded)]
        for step in self._plan.steps:
            own = list(filter(None, islice(remaining, len(step.launches))))
            start, end = (own[0].profile.start, own[-1].profile.end) if own else (end, end)
            seconds = (start - origin) * _NANOSECOND, (end - start) * _NANOSECOND
            timings.append(Timing(step.layers, *seconds))
        return [*timings, Timing((_DOWNLOAD,), computed, done - computed)]

    def close(self) -> None:
        vars(self).clear()

    def _run(
        self, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Callable[[], None]
    ) -> None:
        fault = np.zeros(1, np.int32)
        inputs, outputs = (*inputs, _NO_FAULT), (*outputs, fault)
        with driver_call("running"):
            try:
                pending = [*self._caches.refresh(inputs), *self._uploads.start(inputs)]
                enqueue()
                pending += self._downloads.start(outputs)
            finally:
                # Even after Ctrl-C, the device must be done with the caller's arrays.
                self._queue.finish()
        self._downloads.collect(outputs)
        if fault[0]:
            message, shown = self._plan.faults[fault[0] - 1]
            numbers = ", ".join(map(str, sizes.Evaluator(shown)(self._values)))
            raise InvalidArgumentException(f"{message} {numbers}")
        self._caches.confirm(inputs)
