"""What kernel choice needs to know of a device, as plain data."""

from dataclasses import dataclass
from enum import Enum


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


@dataclass(frozen=True, kw_only=True)
class Traits:
    """A device's limits, after the caller's caps, and the instructions it has."""

    device_class: DeviceClass
    compute_units: int
    max_work_group_size: int
    local_memory: int
    dot_product: DotProduct = DotProduct.PORTABLE
    tensor_cores: bool = False
    warp_groups: bool = False
    """Whether it runs multiply_warp_groups.cl."""
    rounds_to_nearest: bool = True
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
