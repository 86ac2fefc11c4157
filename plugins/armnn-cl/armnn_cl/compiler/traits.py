"""What kernel choice needs to know of a device, as plain data."""

from contextlib import suppress
from ctypes import c_size_t
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyopencl as cl
from pyopencl.characterize import nv_compute_capability

from armnn_core import ArmnnException
from armnn_core.backend import Rates

from ..options import Options
from ..runtime import driver
from ..runtime.device import Device, DeviceClass, DotProduct
from ..runtime.programs import SM_90A

WARP = 32
"""The work items in one of NVIDIA's warps."""

_WARP_GROUP_PROBE = f"""
__kernel void probe(__global int *result) {{
    int one = 0;
    __asm__ volatile("{SM_90A}.shared .align 1024 .b8 tiles[100000]; wgmma.fence.sync.aligned;"
                     "st.volatile.shared.u32 [tiles + 99996], 1;"
                     "ld.volatile.shared.u32 %0, [tiles + 99996];\\n" : "+r"(one));
    *result = one;
}}"""


@dataclass(frozen=True, kw_only=True)
class Traits:
    """A device's limits, after the caller's caps, and the instructions it has."""

    device_class: DeviceClass
    compute_units: int
    max_work_group_size: int
    local_memory: int
    largest_allocation: int
    dot_product: DotProduct = DotProduct.PORTABLE
    tensor_cores: bool = False
    warp_groups: bool = False
    """Whether it runs multiply_warp_groups.cl."""
    winograd: bool = True
    """Whether the caller allows Winograd's algorithm."""

    @property
    def group_size(self) -> int:
        """The work-group size, a power of two, for kernels with no wish of their own."""
        wish = 128 if self.device_class is DeviceClass.DISCRETE else 64
        return min(wish, 1 << (self.max_work_group_size.bit_length() - 1))

    @property
    def wide_group_size(self) -> int:
        """The same for kernels that have few work-groups, and so need many items in each."""
        doubles = self.device_class is DeviceClass.DISCRETE and self.max_work_group_size >= 256
        return 256 if doubles else self.group_size

    @property
    def specializes(self) -> bool:
        """Whether a program per variant pays. CPU drivers take a second to build each."""
        return self.device_class is not DeviceClass.CPU

    @property
    def rates(self) -> Rates:
        """A discrete GPU's are fitted to an H200; the others' are a guess."""
        if self.device_class is DeviceClass.DISCRETE:
            work = 5e10 * self.compute_units, 1e10 * self.compute_units
            return Rates(70e-6, 9e-6, *work, transferred=1.2e10)
        return Rates(150e-6, 20e-6, 8e9 * self.compute_units, 1e10, transferred=4e9)


def traits_of(device: Device, options: Options) -> Traits:
    handle = device.handle
    group_size = min(handle.max_work_group_size, handle.max_work_item_sizes[0])
    capability = nv_compute_capability(handle) or (0, 0)
    is_uncapped = options.max_local_memory is None and options.max_work_group_size is None
    return Traits(
        device_class=device.device_class,
        compute_units=handle.max_compute_units,
        max_work_group_size=_capped(group_size, options.max_work_group_size),
        local_memory=_capped(handle.local_mem_size, options.max_local_memory),
        largest_allocation=handle.max_mem_alloc_size,
        dot_product=device.dot_product,
        tensor_cores=capability >= (8, 0),
        warp_groups=capability == (9, 0) and is_uncapped and _runs_warp_groups(device),
        winograd=options.winograd,
    )


def _capped(limit: int, cap: int | None) -> int:
    return limit if cap is None else min(limit, cap)


@cache
def _runs_warp_groups(device: Device) -> bool:
    """Whether the driver takes the target sm_90a, and with it over 48 KB of local memory."""
    with suppress(cl.Error, ArmnnException):
        kernel = driver.Kernel(device.programs.get(_WARP_GROUP_PROBE), "probe")
        kernel.set_arg(0, memory := device.allocate(4, "a probe"))
        queue = cl.CommandQueue(device.context)
        arguments = kernel.launch_arguments(queue, (c_size_t * 1)(128), (128,))
        driver.check(driver.library.clEnqueueNDRangeKernel(*arguments, None), "the probe")
        queue.finish()
        return bool(device.download(memory).view(np.int32)[0] == 1)
    return False
