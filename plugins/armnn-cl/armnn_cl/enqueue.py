"""The enqueue loop of a run, straight to the OpenCL library.

PyOpenCL asks the driver for an event with every launch. On NVIDIA's, that adds about a quarter to
the cost of a launch, and small networks spend most of their time on launches.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence

import pyopencl as cl

from .binding import BoundKernel
from .faults import failure

# Symbols are looked up through PyOpenCL's extension module, to find the very library that it uses.
_library = ctypes.CDLL("OpenCL" if sys.platform == "win32" else cl._cl.__file__)


def enqueuer(queue: cl.CommandQueue, kernels: Sequence[BoundKernel]) -> Callable[[], None]:
    """A function that enqueues the kernels in order. The caller keeps them and the queue alive."""
    enqueue = _library.clEnqueueNDRangeKernel
    calls = [
        (
            ctypes.c_void_p(queue.int_ptr),
            ctypes.c_void_p(kernel.int_ptr),
            len(size),
            None,  # No offset.
            (ctypes.c_size_t * len(size))(*size),
            (ctypes.c_size_t * len(group))(*group),
            0,  # No events to wait for, and none to make.
            None,
            None,
        )
        for kernel, size, group in kernels
    ]

    def enqueue_all() -> None:
        for arguments in calls:
            if status := enqueue(*arguments):
                name = cl.status_code.to_string(status, "status %d")
                raise failure("running", status, f"clEnqueueNDRangeKernel failed: {name}")

    return enqueue_all
