"""OpenCL's failures as our exceptions, and the guard against use after a fork."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from armnn_core import ArmnnException, ClRuntimeUnavailableException, RuntimeException
from armnn_core.backend import BackendFault

_OUT_OF_MEMORY = {
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
}

# The process that started the driver, whose threads a forked child does not inherit.
_driver_process: int | None = None


class DriverFault(BackendFault, ClRuntimeUnavailableException):
    """A listed device cannot do what every OpenCL driver must."""


def is_forked() -> bool:
    return _driver_process not in (None, os.getpid())


def enter_driver() -> None:
    """Call before using OpenCL: it raises where the driver would hang."""
    global _driver_process
    if is_forked():
        raise ClRuntimeUnavailableException(
            "GpuAcc cannot run in a process that was forked after its parent used OpenCL; "
            'start workers with multiprocessing\'s "spawn" or "forkserver" method'
        )
    _driver_process = os.getpid()


def abandon(holder: object) -> None:
    """Keep OpenCL objects from ever being released, which in a forked child may hang."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


def out_of_memory(doing: str, detail: str) -> RuntimeException:
    return RuntimeException(
        f"GpuAcc ran out of device memory while {doing} ({detail}); "
        "close other models, or use smaller inputs or another backend"
    )


def failure(doing: str, status: int, detail: str) -> ArmnnException:
    """A driver that fails before a run leaves the layers to the next backend."""
    if status in _OUT_OF_MEMORY:
        return out_of_memory(doing, detail)
    kind = RuntimeException if doing == "running" else DriverFault
    return kind(f"GpuAcc failed while {doing}: {detail}")


@contextmanager
def driver_call(doing: str) -> Iterator[None]:
    """Use OpenCL inside this block; ``doing`` completes "GpuAcc failed while ..."."""
    enter_driver()
    try:
        yield
    except cl.Error as error:
        raise failure(doing, error.code, str(error)) from error
