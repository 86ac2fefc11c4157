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

from .faults import abandon, driver_call
from .plan import Plan
from .session import Session
from .traits import DeviceClass
from .transfers import DeviceTensor, PinnedMemory, Transfer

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
        self._pinned = PinnedMemory(self._queue, plan.room_for) if is_discrete else None
        self._uploads: list[tuple[int, Transfer]] = []
        self._downloads: list[tuple[int, Transfer]] = []
        self._values: sizes.Values = {}
        _open_workloads.add(self)
        if not plan.symbols:  # A lack of memory then shows at load.
            self.resize({})

    def clone(self) -> "DeviceWorkload":
        with driver_call("running"):
            return DeviceWorkload(self._plan)

    def resize(self, values: sizes.Values) -> None:
        with driver_call("running"):
            ends = self._session.resize(values)
            if self._pinned:
                transfers = self._pinned.transfers(ends)
            else:
                transfers = [Transfer(self._queue, region) for region, _ in ends]
        moving = [(i, transfers[i]) for i, (_, size) in enumerate(ends) if size]
        inputs = self._plan.input_count
        self._uploads = [(i, transfer) for i, transfer in moving if i < inputs]
        self._downloads = [(i - inputs, transfer) for i, transfer in moving if i >= inputs]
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
                pending = [
                    transfer.on_device(x, inwards=True)
                    if isinstance(x := inputs[i], DeviceTensor)
                    else transfer.upload(x)
                    for i, transfer in self._uploads
                ]
                enqueue()
                pending += [
                    transfer.on_device(x, inwards=False)
                    if isinstance(x := outputs[i], DeviceTensor)
                    else transfer.download(x)
                    for i, transfer in self._downloads
                ]
            finally:
                # Even after Ctrl-C, the device must be done with the caller's arrays.
                self._queue.finish()
        for i, transfer in self._downloads:
            if not isinstance(outputs[i], DeviceTensor):
                transfer.collect(outputs[i])
        if fault[0]:
            message, shown = self._plan.faults[fault[0] - 1]
            numbers = ", ".join(map(str, sizes.Evaluator(shown)(self._values)))
            raise InvalidArgumentException(f"{message} {numbers}")
