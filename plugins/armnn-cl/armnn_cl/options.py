"""The options a caller gives as ``backend_options={"GpuAcc": {...}}``."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from armnn_core import InvalidArgumentException

SMALLEST_WORK_GROUP = 16


@dataclass(frozen=True, kw_only=True)
class Options:
    """Which device to use, how much of it, and how to choose among kernel variants."""

    device: str | None = None
    max_work_group_size: int | None = None
    max_local_memory: int | None = None
    tune: bool = False
    winograd: bool = True

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise InvalidArgumentException(
                    f"GpuAcc has no option {name!r}; it has {', '.join(known)}"
                )
        return cls(**given)

    def __post_init__(self) -> None:
        if not isinstance(self.device, str | None):
            raise _refusal(
                "device", self.device, 'a part of a device\'s name, or "platform:device"'
            )
        for name in "tune", "winograd":
            if not isinstance(getattr(self, name), bool):
                raise _refusal(name, getattr(self, name), "True or False")
        for name, least in ("max_work_group_size", SMALLEST_WORK_GROUP), ("max_local_memory", 0):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < least):
                raise _refusal(name, value, f"an integer of at least {least}")


def _refusal(name: str, value: object, expected: str) -> InvalidArgumentException:
    return InvalidArgumentException(f"GpuAcc option {name!r} is {value!r}; it takes {expected}")
