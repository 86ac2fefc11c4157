"""The options a caller gives as ``backend_options={"CpuAcc": {...}}``."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from armnn_core import InvalidArgumentException


@dataclass(frozen=True, kw_only=True)
class Options:
    """Whether 3x3 convolutions may use Winograd's algorithm."""

    winograd: bool = True

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given:
            if name not in known:
                raise InvalidArgumentException(
                    f"CpuAcc has no option {name!r}; it has {', '.join(known)}"
                )
        return cls(**given)

    def __post_init__(self) -> None:
        if not isinstance(self.winograd, bool):
            raise InvalidArgumentException(
                f"CpuAcc option 'winograd' is {self.winograd!r}; it takes True or False"
            )
