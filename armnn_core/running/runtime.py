"""The Runtime: it starts the backends, and loads networks onto them."""

import os
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..backend import BackendOptions, IBackendInternal
from ..exceptions import (
    ArmnnException,
    BackendUnavailableException,
    InvalidArgumentException,
    RuntimeException,
)
from ..planning.optimizer import OptimizedNetwork
from ..plugins.backend_id import BackendId, BackendName, backend_ids
from ..plugins.device_spec import BackendReport, DeviceSpec, StartedBackend, logger
from ..plugins.discovery import Candidate, discover
from ..plugins.dynamic_backend import DynamicBackend, checked_backend
from ..plugins.registry import BackendRegistry, Factory
from .loaded_network import LoadedNetwork


@dataclass(frozen=True, kw_only=True)
class CreationOptions:
    """How a Runtime starts."""

    dynamic_backends_path: str | os.PathLike[str] | None = None
    """Plugin files and folders, joined by `os.pathsep`. It replaces ARMNN_DYNAMIC_BACKENDS_PATH."""
    backends: BackendName | Iterable[BackendName] | None = None
    """Start only these."""
    backend_options: Mapping[Any, Mapping[str, Any]] = field(default_factory=dict)
    """Settings by backend id."""
    threads: int | None = None
    """The most threads that a run may use; by default, one for each core that the process has."""

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise InvalidArgumentException(f"threads must be at least 1, not {self.threads!r}")
        settings = self.backend_options
        if not (
            isinstance(settings, Mapping) and all(isinstance(x, Mapping) for x in settings.values())
        ):
            raise InvalidArgumentException(
                f'backend_options must be like {{"GpuAcc": {{...}}}}, not {settings!r}'
            )
        vars(self).update(
            backends=None if self.backends is None else backend_ids(self.backends),
            backend_options={BackendId(id): dict(entry) for id, entry in settings.items()},
        )


class Runtime:
    """Finds and starts the backends. No plugin can stop it: see `backend_reports` for each one."""

    def __init__(self, options: CreationOptions | None = None) -> None:
        self.options = options or CreationOptions()
        self._registry = BackendRegistry()
        self._started: dict[BackendId, StartedBackend] = {}
        self._reports: list[BackendReport] = []
        self._loaded: weakref.WeakSet[LoadedNetwork] = weakref.WeakSet()
        self._closed = False

        from_code = BackendRegistry.instance()
        for id in from_code.get_backend_ids():
            version = IBackendInternal.get_api_version()
            report = BackendReport(id=id, origin="registered from code", version=version)
            self._reports.append(self._start(report, from_code.get_factory(id)))
        path = self.options.dynamic_backends_path
        for candidate in discover(None if path is None else os.fspath(path)):
            self._reports.append(self._start_plugin(candidate))
        for id in self.options.backend_options.keys() - {report.id for report in self._reports}:
            logger.warning("backend_options names %s, but no such plugin is installed", id)
        self.device_spec = DeviceSpec(self._started, self._reports)

    @property
    def backend_reports(self) -> tuple[BackendReport, ...]:
        """Every plugin that was seen, in the order of discovery."""
        return tuple(self._reports)

    def load_network(self, optimized: OptimizedNetwork) -> LoadedNetwork:
        """Compile the subgraphs. The layers of one that is declined go to the next backend."""
        if self._closed:
            raise RuntimeException("the Runtime has been closed")
        if not isinstance(optimized, OptimizedNetwork):
            raise InvalidArgumentException(
                f"load_network takes the result of optimize(), not {type(optimized).__name__}"
            )
        loaded = LoadedNetwork(optimized._for_device(self.device_spec))
        self._loaded.add(loaded)
        return loaded

    def close(self) -> None:
        """Close the loaded networks and the backends' contexts. Other Runtimes are not affected."""
        self._closed = True
        for loaded in list(self._loaded):
            loaded.close()
        while self._started:
            id, started = self._started.popitem()
            try:
                if hasattr(started.backend.context, "close"):
                    started.backend.context.close()
            except Exception as error:
                logger.warning("backend %s failed to close: %r", id, error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_plugin(self, candidate: Candidate) -> BackendReport:
        try:
            plugin = DynamicBackend(candidate.load())
        except (Exception, SystemExit) as error:
            return _failed(
                BackendReport(id=BackendId(candidate.name or "/"), origin=candidate.origin), error
            )
        report = BackendReport(
            id=plugin.get_backend_id(),
            origin=candidate.origin,
            version=plugin.get_backend_version(),
        )
        return self._start(report, plugin.get_factory_function())

    def _start(self, report: BackendReport, factory: Factory) -> BackendReport:
        id, wanted = report.id, self.options.backends
        if id in self._registry.get_backend_ids():
            winner = next(
                other.origin for other in self._reports if other.id == id and other.version
            )
            return _failed(
                report, RuntimeException(f"{id} already registered as backend, by {winner}")
            )
        self._registry.register(id, factory)
        if wanted is not None and id not in backend_ids(wanted):
            return replace(report, reason="it is not among the backends that were asked for")
        settings = self.options.backend_options.get(id, {})
        options = BackendOptions(threads=self.options.threads, settings=settings)
        try:
            backend = checked_backend(id, factory())
            backend.context = backend.create_backend_context(options)
            device, priority = str(backend.get_device_name()), int(backend.get_priority())
            support = backend.get_layer_support()
        except (Exception, SystemExit) as error:
            return _failed(report, error)
        assert report.version
        self._started[id] = StartedBackend(backend, support, options, report.version, priority)
        return replace(report, available=True, device=device)


def _failed(report: BackendReport, error: BaseException) -> BackendReport:
    reason = str(error) if isinstance(error, ArmnnException) else f"{type(error).__name__}: {error}"
    if not isinstance(error, BackendUnavailableException):
        logger.warning("plugin %s (%s) is left out: %s", report.id, report.origin, reason)
    return replace(report, reason=reason)
