"""The names of backends."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Self, TypeAlias

from ..exceptions import InvalidArgumentException

UNKNOWN = "Unknown"


class Compute(Enum):
    """Deprecated: Arm NN's fixed list of backends. Use their names as strings."""

    CpuRef = 0
    CpuAcc = 1
    GpuAcc = 2
    Undefined = 5

    def __str__(self) -> str:
        return UNKNOWN if self is Compute.Undefined else self.name

    def __eq__(self, other: object) -> bool:
        """As in Arm NN, a member equals the id of its name."""
        return str(self) == str(other) if isinstance(other, str | Compute) else NotImplemented

    def __hash__(self) -> int:
        return hash(UNKNOWN if self._name_ == "Undefined" else self._name_)


BackendName: TypeAlias = str | Compute


class BackendId(str):
    """A backend's name: a string that is never empty."""

    __slots__ = ()

    def __new__(cls, name: BackendName) -> Self:
        if not isinstance(name, str | Compute) or not str(name):
            raise InvalidArgumentException(f"a backend id is a non-empty string, not {name!r}")
        return super().__new__(cls, str(name))


def backend_ids(names: BackendName | Iterable[BackendName]) -> tuple[BackendId, ...]:
    """One name or several, as ids in order and without repeats."""
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(dict.fromkeys(map(BackendId, listed)))
