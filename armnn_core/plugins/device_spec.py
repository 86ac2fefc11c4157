"""Which backends a Runtime has, and why it lacks the others."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..backend import BackendVersion, IBackendInternal, Option
from .backend_id import BackendId, BackendName


@dataclass(frozen=True, kw_only=True)
class BackendReport:
    """What became of one plugin."""

    id: BackendId
    """For a plugin that could not tell its id, the name of its file or entry point."""
    origin: str
    version: BackendVersion | None = None
    """The backend API that it was written for."""
    available: bool = False
    reason: str = ""
    device: str = ""
    options: Mapping[str, Option] = field(default_factory=dict, hash=False)
    """The settings that it declares."""


class DeviceSpec(ABC):
    """The backends that can run here."""

    @property
    @abstractmethod
    def supported_backends(self) -> tuple[BackendId, ...]:
        """Their ids, from the highest priority."""

    @abstractmethod
    def get_backend(self, id: BackendName) -> IBackendInternal:
        """The running instance of a supported backend."""

    def __repr__(self) -> str:
        return f"DeviceSpec({', '.join(self.supported_backends)})"
