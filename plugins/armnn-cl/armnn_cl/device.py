"""Choosing an OpenCL device, and what a process keeps for each one it opens."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_size_t
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyopencl as cl
from pyopencl.characterize import nv_compute_capability

from armnn_core import ArmnnException, ClRuntimeUnavailableException
from armnn_core.backend import Array, DiskCache

from . import driver
from .capabilities import device_refusal, rounds_to_nearest
from .faults import DriverFault, abandon, driver_call, enter_driver, out_of_memory
from .options import Options
from .programs import SM_90A, Programs
from .traits import DeviceClass, DotProduct, Traits

ALIGNMENT = 128
"""Every tensor starts on a cache line."""

_WHAT_TO_INSTALL = (
    "install your GPU's OpenCL driver, or a CPU driver such as Debian's pocl-opencl-icd"
)
_PROBE = "__kernel void probe(__global float *x) { x[0] = rint(x[get_global_id(0)]); }"
_KHRONOS_PROBE = (
    "__kernel void probe(__global int *x) { x[0] = dot_4x8packed_ss_int((uint)x[1], (uint)x[2]); }"
)
_POCL = "Portable Computing Language"

_WARP_GROUP_PROBE = f"""
__kernel void probe(__global int *result) {{
    int one = 0;
    __asm__ volatile("{SM_90A}.shared .align 1024 .b8 tiles[100000]; wgmma.fence.sync.aligned;"
                     "st.volatile.shared.u32 [tiles + 99996], 1;"
                     "ld.volatile.shared.u32 %0, [tiles + 99996];\\n" : "+r"(one));
    *result = one;
}}"""


class Device:
    """An open device: its context, its programs and its caches. Threads may share one."""

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        self.name = handle.name.strip()
        self.identity = "\n".join(
            [handle.platform.name, handle.platform.version, handle.name, handle.driver_version]
        )
        self.context = cl.Context([handle])
        self._queue = cl.CommandQueue(self.context)
        # PoCL keeps its own cache, and asking it for a binary compiles each kernel once more.
        binaries = DiskCache("gpuacc/programs", self.identity)
        self._binaries = None if handle.platform.name == _POCL else binaries
        self.programs = Programs(self.context, self._binaries)
        self._dot_product = _vendors_dot_product(handle)

    def check_compiler(self) -> None:
        """Build small programs, once per driver: it may be unable to do what it lists."""
        self._probe(self.programs, _PROBE)
        extended = "cl_khr_integer_dot_product" in self.handle.extensions.split()
        if extended and self._dot_product is DotProduct.PORTABLE:
            # Compilers declare the extension's functions only from OpenCL C 2.0 on.
            programs = Programs(self.context, self._binaries, language="3.0")
            with suppress(ArmnnException):
                self._probe(programs, _KHRONOS_PROBE)
                self.programs, self._dot_product = programs, DotProduct.KHRONOS

    def _probe(self, programs: Programs, source: str) -> None:
        passed = DiskCache("gpuacc/probes", self.identity)
        if passed.get(source) is None:
            programs.get(source)
            passed.put(source, b"")

    def traits(self, options: Options) -> Traits:
        handle = self.handle
        group_size = min(handle.max_work_group_size, handle.max_work_item_sizes[0])
        capability = nv_compute_capability(handle) or (0, 0)
        is_uncapped = options.max_local_memory is None and options.max_work_group_size is None
        return Traits(
            device_class=_device_class(handle),
            compute_units=handle.max_compute_units,
            max_work_group_size=_capped(group_size, options.max_work_group_size),
            local_memory=_capped(handle.local_mem_size, options.max_local_memory),
            dot_product=self._dot_product,
            rounds_to_nearest=rounds_to_nearest(handle),
            tensor_cores=capability >= (8, 0),
            warp_groups=capability == (9, 0) and is_uncapped and self._runs_warp_groups,
            winograd=options.winograd,
        )

    def allocate(self, size: int, purpose: str) -> cl.Buffer:
        """Return zeroed memory. Drivers allocate on first use, so this is also the check."""
        size = -(-max(size, 1) // 16) * 16
        if size > (limit := self.handle.max_mem_alloc_size):
            raise out_of_memory(
                f"allocating {purpose}",
                f"{size:,} bytes; {self.name} allows {limit:,} in one piece",
            )
        with driver_call(f"allocating {size:,} bytes for {purpose}"):
            memory = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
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

    @cached_property
    def _runs_warp_groups(self) -> bool:
        """Whether the driver takes the target sm_90a, and with it over 48 KB of local memory."""
        result = np.zeros(1, np.int32)
        with suppress(cl.Error, ArmnnException):
            kernel = driver.Kernel(self.programs.get(_WARP_GROUP_PROBE), "probe")
            kernel.set_arg(0, memory := self.allocate(result.nbytes, "a probe"))
            arguments = kernel.launch_arguments(self._queue, (c_size_t * 1)(128), (128,))
            driver.check(driver.library.clEnqueueNDRangeKernel(*arguments, None), "the probe")
            cl.enqueue_copy(self._queue, result, memory)
        return bool(result[0] == 1)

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
                if reason := device_refusal(handle):
                    raise ClRuntimeUnavailableException(reason)
                if handle not in _opened:
                    device = Device(handle)
                    device.check_compiler()
                    _opened[handle] = device
                return _opened[handle]
            except (cl.Error, ArmnnException) as error:
                failures.append(f"{handle.name.strip()}: {error}")
    raise DriverFault(f"no OpenCL device is usable; {_WHAT_TO_INSTALL}\n" + "\n".join(failures))


def _candidates(wanted: str | None) -> list[cl.Device]:
    listed = _listed_devices()
    if not listed:
        raise ClRuntimeUnavailableException(f"no OpenCL device was found; {_WHAT_TO_INSTALL}")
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


def _capped(limit: int, cap: int | None) -> int:
    return limit if cap is None else min(limit, cap)
