"""Launches made ready to enqueue: memory placed, programs built, arguments set."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from armnn_core import ClRuntimeUnavailableException
from armnn_core.backend import plan_memory

from .device import ALIGNMENT, Device
from .driver import Kernel
from .launch import Launch, Region, Storage
from .options import SMALLEST_WORK_GROUP
from .source import call_of
from .traits import DotProduct, Traits

T = TypeVar("T")


class TooLarge(ClRuntimeUnavailableException):
    """A built kernel exceeds a limit of the driver's. One that is chosen for `traits` may not."""

    def __init__(self, message: str, traits: Traits) -> None:
        super().__init__(message)
        self.traits = traits


def fitted(make: Callable[[Traits], T], traits: Traits) -> T:
    """``make(traits)``, with lower limits until all that it binds fits.

    A driver tells a kernel's own limits only once it has built it.
    """
    while True:
        try:
            return make(traits)
        except TooLarge as error:
            if error.traits == traits or error.traits.max_work_group_size < SMALLEST_WORK_GROUP:
                raise
            traits = error.traits


class BoundKernel(NamedTuple):
    """A kernel that has its arguments, and the work items to run it on."""

    kernel: Kernel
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
        room = device.handle.max_parameter_size
        source, memories, packed, by_value = call_of(launch, placed, traits.specializes, room)
        kernel = Kernel(device.programs.get(source), launch.kernel)
        group = _group(device, traits, launch, kernel)
        values = np.frombuffer(packed, np.uint8)
        last = packed if by_value else device.upload([values], "a kernel's arguments")[0]
        for position, value in enumerate([*memories, last]):
            kernel.set_arg(position, value)
        size = tuple(-(-items // step) * step for items, step in zip(launch.size, group))
        bound.append(BoundKernel(kernel, size, group))
    return bound


def _group(device: Device, traits: Traits, launch: Launch, kernel: Kernel) -> tuple[int, ...]:
    """The shape of a work-group, if the driver can run one."""
    limit = kernel.largest_group()
    group = launch.group or (min(traits.group_size, limit), *[1] * (len(launch.size) - 1))
    if math.prod(group) > limit:
        raise TooLarge(
            f"{device.name} runs the kernel {launch.kernel} in groups of at most {limit}",
            replace(traits, max_work_group_size=min(limit, traits.max_work_group_size)),
        )
    # NVIDIA's compiler checks this itself.
    needed = 0 if traits.dot_product is DotProduct.PTX else kernel.local_memory()
    if needed > device.handle.local_mem_size:
        raise TooLarge(
            f"{device.name} lacks the {needed:,} bytes of local memory for {launch.kernel}",
            replace(traits, local_memory=traits.local_memory // 2),
        )
    return group
