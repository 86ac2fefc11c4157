"""Which backends a Runtime has, and why it lacks the others."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..backend import BackendOptions, BackendVersion, IBackendInternal, ILayerSupport
from ..exceptions import InvalidArgumentException
from .backend_id import BackendId, BackendName, backend_ids

logger = logging.getLogger("armnn")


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


@dataclass(frozen=True)
class StartedBackend:
    """A backend with its context made."""

    backend: IBackendInternal
    support: ILayerSupport
    options: BackendOptions
    version: BackendVersion
    priority: int


class DeviceSpec:
    """The backends that can run here."""

    def __init__(
        self, started: dict[BackendId, StartedBackend], reports: Sequence[BackendReport]
    ) -> None:
        self._started = dict(sorted(started.items(), key=lambda item: -item[1].priority))
        self._reports = reports

    @property
    def supported_backends(self) -> tuple[BackendId, ...]:
        """Their ids, from the highest priority."""
        return tuple(self._started)

    def get_backend(self, id: BackendName) -> IBackendInternal:
        """The running instance of a supported backend."""
        if BackendId(id) not in self._started:
            raise InvalidArgumentException(self._absence(BackendId(id)))
        return self._started[BackendId(id)].backend

    def _choose(
        self, preferences: BackendName | Iterable[BackendName] | None
    ) -> dict[BackendId, StartedBackend]:
        """The available ones among `preferences`, in that order; by default, all."""
        wanted = self.supported_backends if preferences is None else backend_ids(preferences)
        chosen = {id: self._started[id] for id in wanted if id in self._started}
        if not chosen:
            missing = wanted or backend_ids(report.id for report in self._reports)
            advice = "install one, such as the distribution armnn-ref, or name one in `backends`"
            reasons = "; ".join(map(self._absence, missing)) or advice
            raise InvalidArgumentException(f"there is no backend to run on: {reasons}")
        for id in wanted:
            if id not in chosen:
                logger.warning("%s", self._absence(id))
        return chosen

    def _absence(self, id: BackendId) -> str:
        reasons = [report.reason for report in self._reports if report.id == id]
        seen = ", ".join(backend_ids(report.id for report in self._reports)) or "none"
        reason = reasons[0] if reasons else f"no such plugin is installed (found: {seen})"
        return f"backend {id} is unavailable: {reason}"

    def __repr__(self) -> str:
        return f"DeviceSpec({', '.join(self._started)})"
