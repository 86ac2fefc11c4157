"""The enqueue loop of a run, straight to the OpenCL library.

PyOpenCL asks the driver for an event with every launch. On NVIDIA's, that adds about a quarter to
the cost of a launch, and small networks spend most of their time on launches.
"""

import ctypes
from collections.abc import Callable, Sequence

import pyopencl as cl

from .binding import BoundKernel
from .driver import check, library

_enqueue = library.clEnqueueNDRangeKernel


def enqueuer(queue: cl.CommandQueue, kernels: Sequence[BoundKernel]) -> Callable[[], None]:
    """A function that enqueues the kernels in order. The caller keeps them and the queue alive."""
    calls = [(*kernel.launch_arguments(queue, *shape), None) for kernel, *shape in kernels]

    def enqueue_all() -> None:
        for arguments in calls:
            if status := _enqueue(*arguments):
                check(status, "clEnqueueNDRangeKernel", "running")

    return enqueue_all


def enqueue_timed(queue: cl.CommandQueue, bound: BoundKernel) -> cl.Event:
    """Enqueue one kernel, and return its event."""
    event = ctypes.c_void_p()
    arguments = bound.kernel.launch_arguments(queue, bound.size, bound.group)
    check(_enqueue(*arguments, ctypes.byref(event)), "clEnqueueNDRangeKernel", "running")
    return cl.Event.from_int_ptr(event.value, retain=False)
