"""Launches made ready to enqueue: memory placed, programs built, arguments set."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyopencl as cl

from armnn_core import RuntimeException
from armnn_core.backend import plan_memory

from .device import Device
from .launch import Launch, Storage
from .traits import Traits


class BoundKernel(NamedTuple):
    """The arguments of ``enqueue_nd_range_kernel``, after the queue."""

    kernel: cl.Kernel
    size: tuple[int, ...]
    group: tuple[int, ...]


def place(device: Device, steps: Sequence[Sequence[Storage]]) -> dict[Storage, cl.Buffer]:
    """A part of one arena for each storage but the constants, shared where lifetimes allow."""
    sizes = {x: max(x.size, 1) for step in steps for x in step if x.constant is None}
    alignment = max(device.handle.mem_base_addr_align // 8, 128)
    layout = plan_memory(steps, sizes, alignment=alignment)
    arena = device.allocate(layout.size, "the tensors of a run")
    return {x: arena.get_sub_region(offset, sizes[x]) for x, offset in layout.offsets.items()}


def bind(
    device: Device, traits: Traits, launches: Sequence[Launch], placed: Mapping[Storage, cl.Buffer]
) -> list[BoundKernel]:
    """Each launch gets a kernel object of its own. Keep the launches and ``placed`` alive."""
    bound = []
    for launch in launches:
        source, arguments = launch.program(traits.specializes)
        kernel = cl.Kernel(device.programs.get(source), launch.kernel)
        for position, argument in enumerate(arguments):
            if isinstance(argument, Storage):
                kernel.set_arg(position, argument.constant or placed[argument])
            else:
                kernel.set_arg(position, argument)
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
