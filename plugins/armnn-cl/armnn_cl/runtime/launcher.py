"""One workload's kernel objects, whose arguments are set ahead of a run.

Launches go straight to the OpenCL library. PyOpenCL asks the driver for an event with each. On
NVIDIA's, that adds about a quarter to its cost, and small networks spend most of their time there.
"""

import ctypes
import math
import struct
from collections.abc import Iterable, Sequence
from time import perf_counter
from typing import Any

import pyopencl as cl

from armnn_core import RuntimeException

from .driver import Kernel, check, library
from .loaded import LoadedPlan
from .plan import Call

_enqueue = library.clEnqueueNDRangeKernel

_BATCH_SECONDS = 0.01


class Launcher:
    """It needs `bind` and `update` before it can launch."""

    def __init__(self, loaded: LoadedPlan, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._kernels = [
            _BoundKernel(call, loaded.programs[call.program], queue) for call in loaded.plan.calls
        ]
        self._launches: list[tuple[Any, ...]] | None = None
        """The arguments of those that have work."""
        self._items = 0
        self._items_per_second = 0.0
        self._started = 0.0
        self.is_interrupted = False

    def bind(self, memories: Sequence[cl.Buffer]) -> None:
        """The caller keeps them alive."""
        for kernel in self._kernels:
            kernel.bind(memories)

    def update(self, changes: Iterable[tuple[int, Sequence[int], bytes]]) -> None:
        for number, grid, arguments in changes:
            kernel, items = self._kernels[number], math.prod(grid)
            if bool(items) != bool(kernel.items):
                self._launches = None
            self._items += items - kernel.items
            kernel.items, kernel.grid[:] = items, grid
            if items and arguments != kernel.arguments:
                kernel.set_arguments(arguments)

    def enqueue(self) -> None:
        """What is enqueued cannot be taken back. So that a long run can be interrupted, launches go
        in batches of about 10 ms, by the last run's speed, with two batches in the queue."""
        if (launches := self._launches) is None:
            launches = self._launches = [x.launch for x in self._kernels if x.items]
        share = _BATCH_SECONDS * self._items_per_second / max(self._items, 1)
        step = max(1, int(share * len(launches)))
        self._started, marker = perf_counter(), None
        for first in range(0, len(launches), step):
            if first:
                earlier, marker = marker, cl.enqueue_marker(self._queue)
                self._queue.flush()
                if earlier:
                    earlier.wait()
            if self.is_interrupted:
                raise RuntimeException("the run was interrupted")
            for arguments in launches[first : first + step]:
                if status := _enqueue(*arguments):
                    check(status, "clEnqueueNDRangeKernel", "running")

    def note_speed(self) -> None:
        """Call it when what `enqueue` began has finished."""
        self._items_per_second = self._items / max(perf_counter() - self._started, 1e-6)

    def enqueue_timed(self, queue: cl.CommandQueue) -> list[cl.Event | None]:
        """Enqueue on a profiling queue. Each call of the plan has an event, if it has work."""
        return [x.enqueue_timed(queue) if x.items else None for x in self._kernels]


class _BoundKernel:
    """A kernel object with its arguments, and the work items to run it on."""

    def __init__(self, call: Call, program: cl.Program, queue: cl.CommandQueue) -> None:
        self._call, self._queue = call, queue
        self._kernel = Kernel(program, call.kernel)
        self.grid: Any = (ctypes.c_size_t * len(call.group))()
        self.items = 0
        self.arguments = b""
        self._argument_buffer = None
        if not call.by_value:
            size = struct.calcsize(call.format)
            self._argument_buffer = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, size)
            self._kernel.set_arg(len(call.memories), self._argument_buffer)
        self.launch = (*self._kernel.launch_arguments(queue, self.grid, call.group), None)

    def bind(self, memories: Sequence[cl.Buffer]) -> None:
        for position, number in enumerate(self._call.memories):
            self._kernel.set_arg(position, memories[number])

    def set_arguments(self, arguments: bytes) -> None:
        self.arguments = b""
        if self._argument_buffer:
            cl.enqueue_copy(self._queue, self._argument_buffer, arguments)
        else:
            self._kernel.set_arg(len(self._call.memories), arguments)
        self.arguments = arguments

    def enqueue_timed(self, queue: cl.CommandQueue) -> cl.Event:
        event = ctypes.c_void_p()
        arguments = self._kernel.launch_arguments(queue, self.grid, self._call.group)
        check(_enqueue(*arguments, ctypes.byref(event)), "clEnqueueNDRangeKernel", "running")
        return cl.Event.from_int_ptr(event.value, retain=False)
