"""Launches made ready to enqueue: memory placed, programs built, arguments set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from armnn_core import RuntimeException
from armnn_core.backend import plan_memory

from .device import Device
from .launch import Argument, Launch, Storage
from .traits import Traits

_CACHE_LINE = 128


class BoundKernel(NamedTuple):
    """The arguments of ``enqueue_nd_range_kernel``, after the queue."""

    kernel: cl.Kernel
    size: tuple[int, ...]
    group: tuple[int, ...]


class Region(NamedTuple):
    """Where a storage lies. Not a sub-buffer: NVIDIA's driver can crash when it releases those."""

    memory: cl.Buffer
    offset: int = 0


def place(device: Device, steps: Sequence[Sequence[Storage]]) -> dict[Storage, Region]:
    """Constants have their own memory; the rest share one arena where their lifetimes allow."""
    storages = [storage for step in steps for storage in step]
    sizes = {x: x.size for x in storages if x.constant is None}
    layout = plan_memory(steps, sizes, alignment=_CACHE_LINE)
    arena = device.allocate(layout.size, "the tensors of a run")
    return {x: Region(x.constant or arena, layout.offsets.get(x, 0)) for x in storages}


def bind(
    device: Device, traits: Traits, launches: Sequence[Launch], placed: Mapping[Storage, Region]
) -> list[BoundKernel]:
    """Each launch gets a kernel object of its own. The caller keeps ``placed`` alive."""
    bound = []
    for launch in launches:
        source, arguments = launch.program(traits.specializes)
        kernel = cl.Kernel(device.programs.get(source), launch.kernel)
        for position, value in enumerate(_driver_arguments(arguments, placed)):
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


def _driver_arguments(
    arguments: Sequence[Argument], placed: Mapping[Storage, Region]
) -> Iterator[cl.Buffer | bytes]:
    for argument in arguments:
        if isinstance(argument, Storage):
            yield placed[argument].memory
            yield np.uint64(placed[argument].offset).tobytes()
        else:
            yield argument
