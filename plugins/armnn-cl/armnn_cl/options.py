"""The options a caller gives as ``backend_options={"GpuAcc": {...}}``."""

from dataclasses import dataclass

from armnn_core import InvalidArgumentException
from armnn_core.backend import Option

SMALLEST_WORK_GROUP = 16

DECLARED = {
    "device": Option(str, None, "Part of a device's or platform's name, or \"platform:device\""),
    "max_work_group_size": Option(int, None, "Use no larger work-groups"),
    "max_local_memory": Option(int, None, "Use no more bytes of local memory in a work-group"),
    "tune": Option(bool, False, "Time several kernel variants for each product at load"),
    "winograd": Option(bool, True, "Let 3x3 convolutions use Winograd's algorithm"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Which device to use, how much of it, and how to choose among kernel variants."""

    device: str | None = None
    max_work_group_size: int | None = None
    max_local_memory: int | None = None
    tune: bool = False
    winograd: bool = True

    def __post_init__(self) -> None:
        for name, least in ("max_work_group_size", SMALLEST_WORK_GROUP), ("max_local_memory", 0):
            if (value := getattr(self, name)) is not None and value < least:
                raise InvalidArgumentException(
                    f"GpuAcc option {name!r} is {value!r}; it takes an integer of at least {least}"
                )
