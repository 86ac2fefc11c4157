"""What one caller needs to run a plan: a queue, kernel objects and an arena.

Launches go straight to the OpenCL library. PyOpenCL asks the driver for an event with each. On
NVIDIA's, that adds about a quarter to its cost, and small networks spend most of their time there.
"""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyopencl as cl

from armnn_core import RuntimeException
from armnn_core.backend import sizes

from .binding import Call
from .driver import Kernel, check, library
from .plan import Plan, Sized

_enqueue = library.clEnqueueNDRangeKernel


class Session:
    """Sessions of one plan run side by side. Each needs `resize` before it can enqueue."""

    def __init__(self, plan: Plan) -> None:
        self.queue = cl.CommandQueue(plan.device.context)
        self._plan = plan
        self._kernels = [_BoundKernel(call, self.queue) for call in plan.calls]
        self.arena: cl.Buffer | None = None
        self._sized: Sized | None = None
        self._launches: list[tuple[Any, ...]] = []

    def resize(self, values: sizes.Values) -> Sized:
        """Get ready for these sizes. The arena may be a new one afterwards."""
        before, self._sized = self._sized, None
        sized = self._plan.at(values, before)
        if self.arena is None or self.arena.size < sized.arena_size:
            before = None
            self._grow(sized.arena_size, constants_at=len(sized.tables))
        if sized.tables and not (before and before.tables == sized.tables):
            cl.enqueue_copy(self.queue, self.arena, sized.tables)
        switched = [
            self._kernels[call].resize(grid, struct) for call, grid, struct in sized.changes
        ]
        if before is None or any(switched):
            self._launches = [kernel.launch for kernel in self._kernels if kernel.has_work]
        self._sized = sized
        return sized

    def enqueue(self) -> None:
        for arguments in self._launches:
            if status := _enqueue(*arguments):
                check(status, "clEnqueueNDRangeKernel", "running")

    def enqueue_timed(self, queue: cl.CommandQueue) -> list[cl.Event | None]:
        """Enqueue on a profiling queue. Each call of the plan has an event, if it has work."""
        return [x.enqueue_timed(queue) if x.has_work else None for x in self._kernels]

    def _grow(self, size: int, constants_at: int) -> None:
        """A device that cannot spare room to grow gives just what is needed."""
        device, purpose = self._plan.device, "the tensors of a run"
        roomy = self._plan.room_for(size, self.arena.size if self.arena else 0)
        arena = self.arena = None
        if roomy > size:
            with suppress(RuntimeException):
                arena = device.allocate(roomy, purpose)
        arena = arena or device.allocate(size, purpose)
        if self._plan.constants:
            cl.enqueue_copy(self.queue, arena, self._plan.constants, dst_offset=constants_at)
        for kernel in self._kernels:
            kernel.bind(arena)
        self.arena = arena


class _BoundKernel:
    """A kernel object with its arguments, and the work items to run it on."""

    def __init__(self, call: Call, queue: cl.CommandQueue) -> None:
        self._call, self._queue = call, queue
        self._kernel = Kernel(call.program, call.kernel)
        self._grid = (ctypes.c_size_t * len(call.grid))()
        self._arguments = b""
        self._argument_buffer = None
        if not call.by_value:
            size = call.arguments.layout.size
            self._argument_buffer = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, size)
            self._kernel.set_arg(len(call.memories), self._argument_buffer)
        self.has_work = False
        self.launch = (*self._kernel.launch_arguments(queue, self._grid, call.group), None)

    def bind(self, arena: cl.Buffer) -> None:
        for position, memory in enumerate(self._call.memories):
            self._kernel.set_arg(position, memory or arena)

    def resize(self, grid: Sequence[int], arguments: bytes) -> bool:
        """Whether it has gained or lost its work."""
        self._grid[:] = [*grid]
        had_work, self.has_work = self.has_work, all(grid)
        if self.has_work and arguments != self._arguments:
            self._arguments = b""
            if self._argument_buffer:
                cl.enqueue_copy(self._queue, self._argument_buffer, arguments)
            else:
                self._kernel.set_arg(len(self._call.memories), arguments)
            self._arguments = arguments
        return self.has_work != had_work

    def enqueue_timed(self, queue: cl.CommandQueue) -> cl.Event:
        event = ctypes.c_void_p()
        arguments = self._kernel.launch_arguments(queue, self._grid, self._call.group)
        check(_enqueue(*arguments, ctypes.byref(event)), "clEnqueueNDRangeKernel", "running")
        return cl.Event.from_int_ptr(event.value, retain=False)
