"""Starts the backends of one Runtime, and closes them."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Protocol

from ..backend import BackendOptions, BackendVersion, IBackendInternal, ILayerSupport, Option, Rates
from ..exceptions import (
    ArmnnException,
    BackendFault,
    BackendUnavailableException,
    InvalidArgumentException,
    RuntimeException,
)
from ..store.digests import package_digest
from .backend_id import BackendId, BackendName, backend_ids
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
    version: BackendVersion
    priority: int
    failures: set[str] = field(default_factory=set)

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


class _Plugin:
    """One that was found, and what has become of it."""

    def __init__(self, id: BackendId, origin: Callable[[], str]) -> None:
        self.id, self.origin = id, origin
        self.version: BackendVersion | None = None
        self.factory: Factory | None = None
        """Until it has been called, or if it will never be."""
        self.module: str | None = None
        """None if it was registered from code."""
        self.environment: str | None = None
        self.started: StartedBackend | None = None
        self.broken: StartedBackend | None = None
        self.reason = self.device = ""
        self.options: dict[str, Option] = {}

    def fail(self, error: BaseException) -> None:
        is_ours = isinstance(error, ArmnnException)
        self.reason = str(error) if is_ours else f"{type(error).__name__}: {error}"
        if not isinstance(error, BackendUnavailableException):
            logger.warning("plugin %s (%s) is left out: %s", self.id, self.origin(), self.reason)


class Host(DeviceSpec):
    """It imports every plugin, and starts a backend when that is first needed.

    No plugin can stop it: `reports` says what became of each.
    """

    def __init__(self, options: CreationOptions) -> None:
        self.options = options
        self._seen: list[_Plugin] = []
        self._plugins: dict[BackendId, _Plugin] = {}
        """The first to claim each id."""
        self._dependents: weakref.WeakSet[Dependent] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._closed = False
        from_code = BackendRegistry.instance()
        for id in from_code.get_backend_ids():
            plugin = _Plugin(id, lambda: "registered from code")
            self._add(plugin, from_code.get_version(id), from_code.get_factory(id))
        path = options.dynamic_backends_path
        for candidate in discover(None if path is None else os.fspath(path)):
            self._import(candidate)
        for id in options.backend_options.keys() - {plugin.id for plugin in self._seen}:
            logger.warning("backend_options names %s, but no such plugin is installed", id)

    @property
    def reports(self) -> list[BackendReport]:
        self.start_all()
        return [
            BackendReport(
                id=x.id,
                origin=x.origin(),
                version=x.version,
                available=not x.reason,
                reason=x.reason,
                device=x.device,
                options=x.options,
            )
            for x in self._seen
        ]

    @property
    def supported_backends(self) -> tuple[BackendId, ...]:
        return tuple(self.start_all())

    def get_backend(self, id: BackendName) -> IBackendInternal:
        if not (started := self.start(BackendId(id))):
            raise InvalidArgumentException(self._absence(BackendId(id)))
        return started.backend

    def start(self, id: BackendId) -> StartedBackend | None:
        """The backend, if it can run here."""
        if not (plugin := self._plugins.get(id)):
            return None
        if plugin.factory:
            with self._lock:
                if plugin.factory is not None and not self._closed:
                    self._start(plugin, plugin.factory)
                    plugin.factory = None
        return plugin.started

    def start_all(self) -> dict[BackendId, StartedBackend]:
        """Those that can run here, from the highest priority."""
        started = [(id, backend) for id in self._plugins if (backend := self.start(id))]
        return dict(sorted(started, key=lambda item: -item[1].priority))

    def choose(
        self, preferences: BackendName | Iterable[BackendName] | None
    ) -> dict[BackendId, StartedBackend]:
        """The available ones among `preferences`, in that order; by default, all.

        Broken ones are among them, by default in front, so that placement says why they do nothing.
        """
        if self._closed:
            raise RuntimeException("the Runtime has been closed")
        working = self.start_all()
        known = {id: x.broken for id, x in self._plugins.items() if x.broken} | working
        wanted = tuple(known) if preferences is None else backend_ids(preferences)
        if not working.keys() & wanted:
            missing = wanted or backend_ids(plugin.id for plugin in self._seen)
            advice = "install one, such as the distribution armnn-ref, or name one in `backends`"
            reasons = "; ".join(map(self._absence, missing)) or advice
            raise InvalidArgumentException(f"there is no backend to run on: {reasons}")
        self.warn_of_absent(wanted)
        return {id: known[id] for id in wanted if id in known}

    def warn_of_absent(self, names: Iterable[BackendName]) -> None:
        for id in backend_ids(names):
            if not (plugin := self._plugins.get(id)) or (plugin.reason and not plugin.broken):
                logger.warning("%s", self._absence(id))

    def outlive(self, dependent: Dependent) -> None:
        """Close `dependent` before the backends."""
        if self._closed:
            raise RuntimeException("the Runtime has been closed")
        self._dependents.add(dependent)

    def close(self) -> None:
        self._closed = True
        for dependent in list(self._dependents):
            dependent.close()
        for id, plugin in self._plugins.items():
            started, plugin.started = plugin.started, None
            try:
                if started and hasattr(started.backend.context, "close"):
                    started.backend.context.close()
            except Exception as error:
                logger.warning("backend %s failed to close: %r", id, error)

    # What a stored model depends on. `names` are the backends that `load` was given.

    def fingerprint(self, names: Iterable[BackendName] | None) -> list[object]:
        """The plugins' code, settings and environments."""
        described: list[object] = []
        for plugin in self._among(names):
            started = None if plugin.module else self.start(plugin.id)
            module = plugin.module or type(started and started.backend).__module__
            settings = self.options.backend_options.get(plugin.id)
            described.append((plugin.id, package_digest(module), plugin.environment, settings))
        return described

    def must_check(self, names: Iterable[BackendName] | None) -> set[BackendId]:
        """The backends that a later process has to start, even if the model does not use them."""
        return {x.id for x in self._among(names) if x.environment is None or (names and x.reason)}

    def device_of(self, id: str) -> str:
        return (
            f"on {self._plugins[BackendId(id)].device}" if self.start(BackendId(id)) else "absent"
        )

    def has_registered(self, names: Iterable[BackendName] | None) -> bool:
        return any(plugin.module is None for plugin in self._among(names))

    def has_failures(self) -> bool:
        backends = (x.started or x.broken for x in self._plugins.values())
        return any(x.failures for x in backends if x)

    def _among(self, names: Iterable[BackendName] | None) -> list[_Plugin]:
        asked = [backend_ids(x) for x in (names, self.options.backends) if x is not None]
        return [x for x in self._plugins.values() if all(x.id in ids for ids in asked)]

    def _absence(self, id: BackendId) -> str:
        reasons = [plugin.reason for plugin in self._seen if plugin.id == id]
        seen = ", ".join(backend_ids(plugin.id for plugin in self._seen)) or "none"
        reason = reasons[0] if reasons else f"no such plugin is installed (found: {seen})"
        return f"backend {id} is unavailable: {reason}"

    def _import(self, candidate: Candidate) -> None:
        plugin = _Plugin(BackendId(candidate.name or "/"), candidate.origin)
        try:
            dynamic = DynamicBackend(module := candidate.load())
            if self.options.backends is None or dynamic.get_backend_id() in backend_ids(
                self.options.backends
            ):
                plugin.environment = dynamic.get_environment()
        except (Exception, SystemExit) as error:
            self._seen.append(plugin)
            return plugin.fail(error)
        plugin.id = dynamic.get_backend_id()
        plugin.module = module.__name__ if isinstance(module, ModuleType) else module.__module__
        self._add(plugin, dynamic.get_backend_version(), dynamic.get_factory_function())

    def _add(self, plugin: _Plugin, version: BackendVersion, factory: Factory) -> None:
        self._seen.append(plugin)
        plugin.version, wanted = version, self.options.backends
        if (first := self._plugins.setdefault(plugin.id, plugin)) is not plugin:
            problem = f"{plugin.id} already registered as backend, by {first.origin()}"
            plugin.fail(RuntimeException(problem))
        elif wanted is not None and plugin.id not in backend_ids(wanted):
            plugin.reason = "it is not among the backends that were asked for"
        else:
            plugin.factory = factory

    def _start(self, plugin: _Plugin, factory: Factory) -> None:
        id, asked, declared = plugin.id, self.options, None
        assert plugin.version
        options = BackendOptions(
            threads=asked.threads,
            settings=asked.backend_options.get(id, {}),
            ahead_of_time=asked.ahead_of_time,
        )
        try:
            backend = checked_backend(id, factory())
            if (declared := backend.get_options()) is not None:
                plugin.options = dict(declared)
                options = replace(options, settings=completed(id, declared, options.settings))
            backend.context = backend.create_backend_context(options)
            device, priority = str(backend.get_device_name()), int(backend.get_priority())
            support = backend.get_layer_support()
        except (Exception, SystemExit) as error:
            if declared is not None and isinstance(error, InvalidArgumentException):
                self.close()
                raise  # The fault is the user's, not the plugin's.
            if isinstance(error, BackendFault):
                from .broken_backend import BrokenBackend

                broken = BrokenBackend(id, str(error))
                plugin.broken = StartedBackend(broken, broken, options, broken.get_api_version(), 0)
            return plugin.fail(error)
        plugin.device = device
        plugin.started = StartedBackend(backend, support, options, plugin.version, priority)


def host_of(device_spec: DeviceSpec) -> Host:
    if not isinstance(device_spec, Host):
        raise InvalidArgumentException(f"{device_spec!r} is not the device_spec of a Runtime")
    return device_spec
