"""A compiled subgraph: one arena, bound kernels, and a run of upload, enqueue, download."""

import os
import sys
import weakref
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import pyopencl as cl

from armnn_core import InvalidArgumentException
from armnn_core.backend import Array, Subgraph, Timing, Workload

from .binding import bind, place
from .enqueue import enqueue_timed, enqueuer
from .faults import abandon, driver_call
from .launch import Storage
from .plan import Plan
from .traits import DeviceClass
from .transfers import PinnedTransfer, Transfer

_NANOSECOND = 1e-9
_NO_FAULT = np.zeros(1, np.int32)

# What a forked child inherits, and must never hand back to the driver.
_open_workloads: "weakref.WeakSet[DeviceWorkload]" = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: abandon([dict(vars(w)) for w in _open_workloads]))


class DeviceWorkload(Workload):
    """Has its own queue and kernel objects, so workloads run side by side on one device."""

    def __init__(self, plan: Plan, subgraph: Subgraph) -> None:
        self._plan = plan
        self._queue = cl.CommandQueue(plan.device.context)
        # The fault flag travels as one more input, and one more output.
        flag = [plan.fault_flag.storage] if plan.fault_messages else []
        inputs = [plan.buffer(tensor).storage for tensor in subgraph.inputs] + flag
        outputs = [plan.buffer(tensor).storage for tensor in subgraph.outputs] + flag
        launches = [launch for step in plan.steps for launch in step.launches]
        self._placed = place(plan.device, [inputs, *(x.storages for x in launches), outputs])
        self._kernels = bind(plan.device, plan.traits, launches, self._placed)
        self._enqueue = enqueuer(self._queue, self._kernels)
        self._uploads = self._transfers(inputs)
        self._downloads = self._transfers(outputs)
        _open_workloads.add(self)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._run(inputs, outputs, self._enqueue)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        events: list[cl.Event] = []

        def enqueue_each() -> None:
            queue = self._plan.device.profiling_queue()
            events.append(cl.enqueue_marker(queue))
            self._queue.finish()
            try:
                events.extend(enqueue_timed(queue, bound) for bound in self._kernels)
            finally:
                queue.finish()

        self._run(inputs, outputs, enqueue_each)
        origin = end = events[0].profile.end
        timings, remaining = [], iter(events[1:])
        for step in self._plan.steps:
            own = list(islice(remaining, len(step.launches)))
            start, end = (own[0].profile.start, own[-1].profile.end) if own else (end, end)
            seconds = (start - origin) * _NANOSECOND, (end - start) * _NANOSECOND
            timings.append(Timing(step.layers, *seconds))
        return timings

    def close(self) -> None:
        vars(self).clear()

    def _run(
        self, inputs: Sequence[Array], outputs: Sequence[Array], enqueue: Callable[[], None]
    ) -> None:
        fault = np.zeros(1, np.int32)
        inputs, outputs = (*inputs, _NO_FAULT), (*outputs, fault)
        with driver_call("running"):
            try:
                pending = [transfer.upload(inputs[i]) for i, transfer in self._uploads]
                enqueue()
                pending += [transfer.download(outputs[i]) for i, transfer in self._downloads]
            finally:
                # Even after Ctrl-C, the device must be done with the caller's arrays.
                self._queue.finish()
        for i, transfer in self._downloads:
            transfer.collect(outputs[i])
        if fault[0]:
            raise InvalidArgumentException(self._plan.fault_messages[fault[0] - 1])

    def _transfers(self, storages: Sequence[Storage]) -> list[tuple[int, Transfer]]:
        """A transfer for each position that has bytes to move."""

        def transfer(storage: Storage) -> Transfer:
            if self._plan.traits.device_class is DeviceClass.DISCRETE:
                return PinnedTransfer(self._queue, self._placed[storage], storage.size)
            return Transfer(self._queue, self._placed[storage])

        return [(i, transfer(storage)) for i, storage in enumerate(storages) if storage.size]
