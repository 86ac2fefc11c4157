"""Launches made ready to enqueue: memory placed, programs built, arguments set."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyopencl as cl

from armnn_core import RuntimeException
from armnn_core.backend import plan_memory

from .device import ALIGNMENT, Device
from .launch import Launch, Region, Storage
from .source import call_of
from .traits import Traits


class BoundKernel(NamedTuple):
    """The arguments of ``enqueue_nd_range_kernel``, after the queue."""

    kernel: cl.Kernel
    size: tuple[int, ...]
    group: tuple[int, ...]


def place(device: Device, steps: Sequence[Sequence[Storage]]) -> dict[Storage, Region]:
    """Lay out one arena: tensors, which share bytes where lifetimes allow, and then constants."""
    storages = dict.fromkeys(storage for step in steps for storage in step)
    sizes = {x: x.size for x in storages if x.region is None and x.content is None}
    layout = plan_memory(steps, sizes, alignment=ALIGNMENT)
    constants = {x: x.content for x in storages if x.content is not None}
    arena, starts = device.upload(list(constants.values()), "the tensors of a run", layout.size)
    offsets = layout.offsets | dict(zip(constants, starts))
    return {x: x.region or Region(arena, offsets[x]) for x in storages}


def bind(
    device: Device, traits: Traits, launches: Sequence[Launch], placed: Mapping[Storage, Region]
) -> list[BoundKernel]:
    """Each launch gets a kernel object of its own. The caller keeps ``placed`` alive."""
    bound = []
    for launch in launches:
        source, arguments = call_of(launch, placed, traits.specializes)
        kernel = cl.Kernel(device.programs.get(source), launch.kernel)
        for position, value in enumerate(arguments):
            kernel.set_arg(position, value)
        # A kernel that needs many registers has a lower limit than its device.
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle)
        group = launch.group or (min(traits.group_size, limit), *[1] * (len(launch.size) - 1))
        if math.prod(group) > limit:
            raise RuntimeException(
                f"{device.name} runs the kernel {launch.kernel} in groups of at most {limit}; "
                f'set the GpuAcc option "max_work_group_size" to {limit}'
            )
        size = tuple(-(-items // step) * step for items, step in zip(launch.size, group))
        bound.append(BoundKernel(kernel, size, group))
    return bound
