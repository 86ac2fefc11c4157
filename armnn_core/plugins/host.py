"""Starts the backends of one Runtime, and closes them."""

import logging
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from ..backend import BackendOptions, BackendVersion, IBackendInternal, ILayerSupport, Rates
from ..exceptions import (
    ArmnnException,
    BackendFault,
    BackendUnavailableException,
    InvalidArgumentException,
    RuntimeException,
)
from .backend_id import BackendId, BackendName, backend_ids
from .broken_backend import BrokenBackend
from .device_spec import BackendReport, DeviceSpec
from .discovery import Candidate, discover
from .dynamic_backend import DynamicBackend, checked_backend
from .options import CreationOptions
from .registry import BackendRegistry, Factory
from .settings import completed

logger = logging.getLogger("armnn")


@dataclass(frozen=True, eq=False)
class StartedBackend:
    """A backend with its context made."""

    backend: IBackendInternal
    support: ILayerSupport
    options: BackendOptions
    report: BackendReport
    priority: int
    failures: set[str] = field(default_factory=set)

    @property
    def version(self) -> BackendVersion:
        assert self.report.version
        return self.report.version

    @property
    def rates(self) -> Rates | None:
        return self.backend.get_rates(self.options)

    def overrides(self, method: str) -> bool:
        """Whether the backend implements one of the optional methods."""
        default = getattr(IBackendInternal, method)
        return getattr(type(self.backend), method) is not default

    @property
    def takes_open_sizes(self) -> bool:
        return self.backend.takes_open_sizes


class Dependent(Protocol):
    def close(self) -> None: ...


class Host(DeviceSpec):
    """No plugin can stop it from starting: `reports` says what became of each."""

    def __init__(self, options: CreationOptions) -> None:
        self._options = options
        self._registry = BackendRegistry()
        self._started: dict[BackendId, StartedBackend] = {}
        self._broken: dict[BackendId, StartedBackend] = {}
        self._dependents: weakref.WeakSet[Dependent] = weakref.WeakSet()
        self._closed = False
        self.reports: list[BackendReport] = []

        from_code = BackendRegistry.instance()
        for id in from_code.get_backend_ids():
            version = from_code.get_version(id)
            report = BackendReport(id=id, origin="registered from code", version=version)
            self.reports.append(self._start(report, from_code.get_factory(id)))
        path = options.dynamic_backends_path
        for candidate in discover(None if path is None else os.fspath(path)):
            self.reports.append(self._start_plugin(candidate))
        for id in options.backend_options.keys() - {report.id for report in self.reports}:
            logger.warning("backend_options names %s, but no such plugin is installed", id)
        self._started = dict(sorted(self._started.items(), key=lambda item: -item[1].priority))

    @property
    def supported_backends(self) -> tuple[BackendId, ...]:
        return tuple(self._started)

    def get_backend(self, id: BackendName) -> IBackendInternal:
        if BackendId(id) not in self._started:
            raise InvalidArgumentException(self._absence(BackendId(id)))
        return self._started[BackendId(id)].backend

    def choose(
        self, preferences: BackendName | Iterable[BackendName] | None
    ) -> dict[BackendId, StartedBackend]:
        """The available ones among `preferences`, in that order; by default, all.

        Broken ones are among them, by default in front, so that placement says why they do nothing.
        """
        if self._closed:
            raise RuntimeException("the Runtime has been closed")
        known = self._broken | self._started
        wanted = tuple(known) if preferences is None else backend_ids(preferences)
        chosen = {id: known[id] for id in wanted if id in known}
        if not chosen.keys() - self._broken.keys():
            missing = wanted or backend_ids(report.id for report in self.reports)
            advice = "install one, such as the distribution armnn-ref, or name one in `backends`"
            reasons = "; ".join(map(self._absence, missing)) or advice
            raise InvalidArgumentException(f"there is no backend to run on: {reasons}")
        for id in wanted:
            if id not in chosen:
                logger.warning("%s", self._absence(id))
        return chosen

    def outlive(self, dependent: Dependent) -> None:
        """Close `dependent` before the backends."""
        self._dependents.add(dependent)

    def close(self) -> None:
        self._closed = True
        for dependent in list(self._dependents):
            dependent.close()
        while self._started:
            id, started = self._started.popitem()
            try:
                if hasattr(started.backend.context, "close"):
                    started.backend.context.close()
            except Exception as error:
                logger.warning("backend %s failed to close: %r", id, error)

    def _absence(self, id: BackendId) -> str:
        reasons = [report.reason for report in self.reports if report.id == id]
        seen = ", ".join(backend_ids(report.id for report in self.reports)) or "none"
        reason = reasons[0] if reasons else f"no such plugin is installed (found: {seen})"
        return f"backend {id} is unavailable: {reason}"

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
        id, wanted = report.id, self._options.backends
        if id in self._registry.get_backend_ids():
            winner = next(
                other.origin for other in self.reports if other.id == id and other.version
            )
            return _failed(
                report, RuntimeException(f"{id} already registered as backend, by {winner}")
            )
        self._registry.register(id, factory)
        if wanted is not None and id not in backend_ids(wanted):
            return replace(report, reason="it is not among the backends that were asked for")
        settings = self._options.backend_options.get(id, {})
        options = BackendOptions(threads=self._options.threads, settings=settings)
        declared = None
        try:
            backend = checked_backend(id, factory())
            declared = backend.get_options()
            if declared is not None:
                report = replace(report, options=dict(declared))
                options = replace(options, settings=completed(id, declared, settings))
            backend.context = backend.create_backend_context(options)
            device, priority = str(backend.get_device_name()), int(backend.get_priority())
            support = backend.get_layer_support()
        except (Exception, SystemExit) as error:
            if declared is not None and isinstance(error, InvalidArgumentException):
                self.close()
                raise  # The fault is the user's, not the plugin's.
            if isinstance(error, BackendFault):
                broken = BrokenBackend(id, str(error))
                current = replace(report, version=broken.get_api_version())
                self._broken[id] = StartedBackend(broken, broken, options, current, priority=0)
            return _failed(report, error)
        report = replace(report, available=True, device=device)
        self._started[id] = StartedBackend(backend, support, options, report, priority)
        return report


def _failed(report: BackendReport, error: BaseException) -> BackendReport:
    reason = str(error) if isinstance(error, ArmnnException) else f"{type(error).__name__}: {error}"
    if not isinstance(error, BackendUnavailableException):
        logger.warning("plugin %s (%s) is left out: %s", report.id, report.origin, reason)
    return replace(report, reason=reason)


def host_of(device_spec: DeviceSpec) -> Host:
    if not isinstance(device_spec, Host):
        raise InvalidArgumentException(f"{device_spec!r} is not the device_spec of a Runtime")
    return device_spec
