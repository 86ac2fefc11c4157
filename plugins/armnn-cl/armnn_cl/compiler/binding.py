"""Built programs for launches, and work-groups that the driver can run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import pyopencl as cl

from armnn_core import ClRuntimeUnavailableException

from ..options import SMALLEST_WORK_GROUP
from ..runtime.device import Device, DotProduct
from ..runtime.driver import Kernel
from .launch import Launch, Region, Storage
from .source import Source, source_of
from .traits import Traits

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


def build(
    device: Device, traits: Traits, launch: Launch, placed: Mapping[Storage, Region]
) -> tuple[cl.Program, Source, tuple[int, ...]]:
    """The launch's program, its arguments, and the shape of its work-groups."""
    source = source_of(launch, placed, traits.specializes, device.handle.max_parameter_size)
    program = device.programs.get(source.text)
    return program, source, _group(device, traits, launch, Kernel(program, launch.kernel))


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
