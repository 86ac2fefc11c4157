"""Programs and kernel objects, made by the OpenCL library that PyOpenCL has loaded.

PyOpenCL's own wrappers warn of every remark in a build log, write caches that raise in a read-only
home, and generate Python source for each kernel object, which they never free. The settings against
that would hold for the whole process, which is the host program's.
"""

import ctypes
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from typing import Any

import pyopencl as cl

from .faults import failure, is_forked
from .loader import opencl

library = opencl()
library.clCreateProgramWithSource.restype = library.clCreateKernel.restype = c_void_p


def check(status: int, routine: str, doing: str = "compiling", detail: str = "") -> None:
    """Raise unless `status`, which `routine` returned, is success."""
    if status:
        name = cl.status_code.to_string(status, "status %d")
        raise failure(doing, status, f"{routine} failed: {name} {detail}".strip())


def _create(routine: str, *arguments: object) -> int:
    status = c_int32()
    handle = getattr(library, routine)(*arguments, byref(status))
    check(status.value, routine)
    return handle


def create_program(context: cl.Context, source: str) -> cl.Program:
    """A program that is yet to be built."""
    text = byref(c_char_p(source.encode()))
    handle = _create("clCreateProgramWithSource", c_void_p(context.int_ptr), 1, text, None)
    return cl.Program.from_int_ptr(handle, retain=False)


def build(program: cl.Program, options: str) -> cl.Program:
    """Build a program for its context's one device."""
    handle = c_void_p(program.int_ptr)
    if status := library.clBuildProgram(handle, 0, None, options.encode(), None, None):
        log = program.get_build_info(program.devices[0], cl.program_build_info.LOG)
        check(status, "clBuildProgram", detail=log)
    return program


class Kernel:
    """A kernel object of a built program, with its arguments."""

    int_ptr = 0

    def __init__(self, program: cl.Program, name: str) -> None:
        self.int_ptr = _create("clCreateKernel", c_void_p(program.int_ptr), name.encode())
        # The standard lets a query leave out a program's only device, but Oclgrind does not.
        self._device = c_void_p(program.devices[0].int_ptr)

    def __del__(self) -> None:
        if self.int_ptr and not sys.is_finalizing() and not is_forked():
            library.clReleaseKernel(c_void_p(self.int_ptr))

    def set_arg(self, position: int, value: cl.Buffer | bytes) -> None:
        """Give a parameter the bytes of a value, or a memory object that the caller keeps alive."""
        data = value if isinstance(value, bytes) else bytes(c_void_p(value.int_ptr))
        status = library.clSetKernelArg(c_void_p(self.int_ptr), position, c_size_t(len(data)), data)
        check(status, "clSetKernelArg")

    def largest_group(self) -> int:
        """A kernel that needs many registers has a lower limit than its device."""
        return self._info(cl.kernel_work_group_info.WORK_GROUP_SIZE, c_size_t())

    def local_memory(self) -> int:
        """The bytes that a work-group takes, with those that the driver adds."""
        return self._info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, c_uint64())

    def launch_arguments(
        self, queue: cl.CommandQueue, grid: "ctypes.Array[c_size_t]", group: Sequence[int]
    ) -> tuple[Any, ...]:
        """Those of `clEnqueueNDRangeKernel` but the last: no offset, and nothing to wait for."""
        local = (c_size_t * len(group))(*group)
        return (
            c_void_p(queue.int_ptr),
            c_void_p(self.int_ptr),
            len(grid),
            None,
            grid,
            local,
            0,
            None,
        )

    def _info(self, name: int, value: c_size_t | c_uint64) -> int:
        room = c_size_t(ctypes.sizeof(value))
        arguments = c_void_p(self.int_ptr), self._device, name, room, byref(value), None
        check(library.clGetKernelWorkGroupInfo(*arguments), "clGetKernelWorkGroupInfo")
        return value.value
