"""Choosing an OpenCL device, and what a process keeps for each one it opens."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from itertools import accumulate

import numpy as np
import pyopencl as cl
from pyopencl.characterize import nv_compute_capability

from armnn_core import ArmnnException, ClRuntimeUnavailableException
from armnn_core.backend import Array, DiskCache

from .faults import DriverFault, abandon, driver_call, enter_driver, out_of_memory
from .loader import WHAT_TO_INSTALL
from .programs import Programs

ALIGNMENT = 128
"""Every tensor starts on a cache line."""

_PROBE = "__kernel void probe(__global float *x) { x[0] = rint(x[get_global_id(0)]); }"
_KHRONOS_PROBE = (
    "__kernel void probe(__global int *x) { x[0] = dot_4x8packed_ss_int((uint)x[1], (uint)x[2]); }"
)
_POCL = "Portable Computing Language"


class DeviceClass(Enum):
    """The three kinds of device that want different kernels."""

    CPU = "CPU driver"
    MOBILE = "GPU that shares the host's memory"
    DISCRETE = "GPU with its own memory"


class DotProduct(Enum):
    """How four 8-bit products are summed. The values are macros of ``products.cl``."""

    PORTABLE = "DOT_PORTABLE"
    KHRONOS = "DOT_KHRONOS"
    ARM = "DOT_ARM"
    PTX = "DOT_PTX"


class Device:
    """An open device: its context, its programs and its caches. Threads may share one."""

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        self.name = handle.name.strip()
        self.identity = "\n".join(
            [handle.platform.name, handle.platform.version, handle.name, handle.driver_version]
        )
        self.device_class = _device_class(handle)
        self.rounds_to_nearest = bool(
            handle.single_fp_config & cl.device_fp_config.ROUND_TO_NEAREST
        )
        """Whether float arithmetic does. The alternative is towards zero."""
        self.context = cl.Context([handle])
        self._queue = cl.CommandQueue(self.context)
        # PoCL keeps its own cache, and asking it for a binary compiles each kernel once more.
        binaries = DiskCache("gpuacc/programs", self.identity)
        self._binaries = None if handle.platform.name == _POCL else binaries
        self.programs = Programs(self.context, self._binaries)
        self.dot_product = _vendors_dot_product(handle)

    def check_compiler(self) -> None:
        """Build small programs, once per driver: it may be unable to do what it lists."""
        self._probe(self.programs, _PROBE)
        extended = "cl_khr_integer_dot_product" in self.handle.extensions.split()
        if extended and self.dot_product is DotProduct.PORTABLE:
            # Compilers declare the extension's functions only from OpenCL C 2.0 on.
            programs = Programs(self.context, self._binaries, language="3.0")
            with suppress(ArmnnException):
                self._probe(programs, _KHRONOS_PROBE)
                self.programs, self.dot_product = programs, DotProduct.KHRONOS

    def _probe(self, programs: Programs, source: str) -> None:
        passed = DiskCache("gpuacc/probes", self.identity)
        if passed.get(source) is None:
            programs.get(source)
            passed.put(source, b"")

    def buffer(self, flags: int, size: int, purpose: str) -> cl.Buffer:
        if size > (limit := self.handle.max_mem_alloc_size):
            raise out_of_memory(
                f"allocating {purpose}",
                f"{size:,} bytes; {self.name} allows {limit:,} in one piece",
            )
        return cl.Buffer(self.context, flags, size)

    def allocate(self, size: int, purpose: str) -> cl.Buffer:
        """Return zeroed memory. Drivers allocate on first use, so this is also the check."""
        size = -(-max(size, 1) // 16) * 16
        with driver_call(f"allocating {size:,} bytes for {purpose}"):
            memory = self.buffer(cl.mem_flags.READ_WRITE, size, purpose)
            cl.enqueue_fill_buffer(self._queue, memory, np.uint32(0), 0, size).wait()
        return memory

    def upload(self, arrays: Sequence[Array], purpose: str) -> tuple[cl.Buffer, list[int]]:
        """New memory that holds the arrays, and where each begins."""
        sizes = (-(-array.nbytes // ALIGNMENT) * ALIGNMENT for array in arrays)
        *offsets, end = accumulate(sizes, initial=0)
        memory = self.allocate(end, purpose)
        with driver_call(f"uploading {purpose}"):
            for array, offset in zip(arrays, offsets):
                if array.size:
                    cl.enqueue_copy(
                        self._queue, memory, np.ascontiguousarray(array), dst_offset=offset
                    )
        return memory, offsets

    def download(self, memory: cl.Buffer) -> Array:
        """All its bytes."""
        content = np.empty(memory.size, np.uint8)
        with driver_call("reading device memory"):
            cl.enqueue_copy(self._queue, content, memory)
        return content

    def profiling_queue(self) -> cl.CommandQueue:
        """A new queue whose events have times."""
        timed = cl.command_queue_properties.PROFILING_ENABLE
        return cl.CommandQueue(self.context, properties=timed)


_opened: dict[cl.Device, Device] = {}
_opening = threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: abandon(_opened))


def open_device(wanted: str | None = None) -> Device:
    """Open the best usable device among those that ``wanted``, else PYOPENCL_CTX, names."""
    enter_driver()
    failures = []
    with _opening:
        for handle in sorted(_candidates(wanted), key=_preference):
            try:
                if reason := _refusal(handle):
                    raise ClRuntimeUnavailableException(reason)
                if handle not in _opened:
                    device = Device(handle)
                    device.check_compiler()
                    _opened[handle] = device
                return _opened[handle]
            except (cl.Error, ArmnnException) as error:
                failures.append(f"{handle.name.strip()}: {error}")
    raise DriverFault(f"no OpenCL device is usable; {WHAT_TO_INSTALL}\n" + "\n".join(failures))


def _refusal(handle: cl.Device) -> str | None:
    """Why no kernel can run on a device. OpenCL's embedded profile promises little."""
    if handle.profile != "FULL_PROFILE" and "cles_khr_int64" not in handle.extensions.split():
        return "it has no 64-bit integers (cles_khr_int64)"
    if not handle.single_fp_config & cl.device_fp_config.INF_NAN:
        return "its floats have no infinity and no NaN"
    return None


def _candidates(wanted: str | None) -> list[cl.Device]:
    listed = _listed_devices()
    if not listed:
        raise ClRuntimeUnavailableException(f"no OpenCL device was found; {WHAT_TO_INSTALL}")
    origin = 'the option "device"' if wanted else "PYOPENCL_CTX"
    choice = wanted or os.environ.get("PYOPENCL_CTX", "")
    chosen = [handle for place, handle in listed.items() if _matches(choice, place, handle)]
    if not chosen:
        known = ", ".join(f'"{p}:{d}" ({handle.name.strip()})' for (p, d), handle in listed.items())
        raise ClRuntimeUnavailableException(
            f"{origin} is {choice!r}, which matches no OpenCL device; there are {known}"
        )
    return chosen


def _listed_devices() -> dict[tuple[int, int], cl.Device]:
    """Every device by its platform's number and its own."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return {}
    listed = {}
    for platform_number, platform in enumerate(platforms):
        try:
            handles = platform.get_devices()
        except cl.Error:
            continue
        for number, handle in enumerate(handles):
            listed[platform_number, number] = handle
    return listed


def _matches(choice: str, place: tuple[int, int], handle: cl.Device) -> bool:
    """Read "platform:device" as PyOpenCL does; a lone word may also be a device's name."""

    def names(part: str, number: int, name: str) -> bool:
        return int(part) == number if part.isdecimal() else part.lower() in name.lower()

    platform, colon, device = choice.partition(":")
    platform_name = handle.platform.name if colon else f"{handle.platform.name}\n{handle.name}"
    return names(platform, place[0], platform_name) and any(
        names(part, place[1], handle.name) for part in device.split(",")
    )


def _preference(handle: cl.Device) -> int:
    return [DeviceClass.DISCRETE, DeviceClass.MOBILE, DeviceClass.CPU].index(_device_class(handle))


def _device_class(handle: cl.Device) -> DeviceClass:
    if handle.type & cl.device_type.CPU:
        return DeviceClass.CPU
    return DeviceClass.MOBILE if handle.host_unified_memory else DeviceClass.DISCRETE


def _vendors_dot_product(handle: cl.Device) -> DotProduct:
    if (nv_compute_capability(handle) or (0, 0)) >= (6, 1):
        return DotProduct.PTX
    if "cl_arm_integer_dot_product_int8" in handle.extensions.split():
        return DotProduct.ARM
    return DotProduct.PORTABLE
