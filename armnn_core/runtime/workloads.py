"""The workloads of a model's parts: how they are restored, lent to sessions and closed."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

from ..backend.interface import Timing, Workload
from ..exceptions import ArmnnException, RuntimeException
from ..graph.sizes import Values
from ..graph.subgraph import Subgraph
from ..graph.tensor import Array
from ..plugins.host import Host, StartedBackend, logger
from ..store.entry import Lazy
from .executable import Part


class Workloads:
    """Those of one model."""

    def __init__(self, host: Host) -> None:
        self.plugin_lock = threading.RLock()
        """Held to call a plugin, unless that is a workload of which each session has a clone."""
        self.is_stored = True
        """False once something has been compiled that the store lacks."""
        self._host = host
        self._pools: weakref.WeakSet[WorkloadPool] = weakref.WeakSet()

    def adopt(self, part: Part, started: StartedBackend, workload: Workload) -> None:
        part.pool = WorkloadPool(part, started, workload, self.plugin_lock)
        self._pools.add(part.pool)

    def load(self, part: Part) -> bool:
        """Restore a stored part, or have its subgraph compiled. False if the backend declines."""
        if part.pool:
            return True
        if not (started := self._host.start(part.backend)):
            return False
        backend, options, workload = started.backend, started.options, None
        try:
            with self.plugin_lock:
                if part.saved:
                    workload = backend.restore(
                        _LazySubgraph(part.subgraph), part.saved.get(), options
                    )
                    if workload is None and part.is_delegated:
                        return False
                    if workload is None or options.ahead_of_time:
                        part.saved, self.is_stored = None, False
                made = workload or backend.compile(part.subgraph.get(), options)
        except Exception as error:
            raise blame(part.backend, "restore", part.label, error) from error
        if isinstance(made, Workload):
            self.adopt(part, started, made)
        return part.pool is not None

    def close(self) -> None:
        for pool in list(self._pools):
            pool.close()


class _LazySubgraph(Subgraph):
    """Unpickling layers takes longer than all the rest of a start, and few backends need them."""

    def __init__(self, stored: Lazy[Subgraph]) -> None:
        vars(self)["_stored"] = stored

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_stored"].get(), name)


class WorkloadPool:
    """The workload of one part, and its clones. They are closed with the part, or by `close`."""

    def __init__(
        self, part: Part, started: StartedBackend, workload: Workload, lock: threading.RLock
    ) -> None:
        self.started, self.is_resizable = started, started.takes_open_sizes
        self.allocate = started.backend.allocate if started.overrides("allocate") else None
        self._can_save = started.overrides("restore")
        self._original, self._lock = workload, lock
        self._can_clone = type(workload).clone is not Workload.clone
        self._idle, self._made = [workload], [workload]
        self.close = weakref.finalize(self, _close, part.backend, part.label, self._made, lock)
        self.close.atexit = False

    @property
    def delegate(self) -> Workload | None:
        """The workload, if its backend may be offered the branches and loops around it."""
        is_willing = self._can_clone and self.started.overrides("compile_control")
        return self._original if is_willing else None

    def borrow(self) -> Workload:
        """A workload that one session may use at any time, until it gives it back."""
        if not self._can_clone:
            return _SerializedWorkload(self._original, self._lock, self._idle)
        try:
            return self._idle.pop()
        except IndexError:
            self._made.append(workload := self._original.clone())
            return workload

    def give_back(self, workload: Workload) -> None:
        if self._can_clone and self.close.alive:
            workload.release_memory()
            self._idle.append(workload)

    def save(self) -> Lazy[object] | None:
        with self._lock:
            saved = self._original.save() if self._can_save else None
        return None if saved is None else Lazy(saved)


class _SerializedWorkload(Workload):
    """One session's handle on a workload that all sessions share, one at a time."""

    def __init__(self, shared: Workload, lock: threading.RLock, latest: list[Workload]) -> None:
        self._shared, self._lock = shared, lock
        self._latest = latest  # Its one item is the handle whose sizes the workload has.
        self._values: Values | None = None
        self._running, self._is_running = threading.Lock(), False

    def resize(self, values: Values) -> None:
        with self._lock:
            self._values, self._latest[0] = dict(values), self._shared

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        with self._lock:
            self._restore_sizes()
            try:
                self._is_running = True
                self._shared.run(inputs, outputs)
            finally:
                with self._running:
                    self._is_running = False

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        with self._lock:
            self._restore_sizes()
            return self._shared.profile(inputs, outputs)

    def interrupt(self) -> None:
        with self._running:
            if self._is_running:  # Else it would stop another session's run.
                self._shared.interrupt()

    def _restore_sizes(self) -> None:
        if self._values is not None and self._latest[0] is not self:
            self._latest[0] = self._shared
            self._shared.resize(self._values)
            self._latest[0] = self


def _close(backend: str, label: str, workloads: list[Workload], lock: threading.RLock) -> None:
    with lock:
        while workloads:
            try:
                workloads.pop().close()
            except Exception as error:
                logger.warning("%s", blame(backend, "close", label, error))


def blame(backend: str, action: str, label: str, error: Exception) -> ArmnnException:
    """`error` as one of our exceptions, naming the backend and its layers."""
    ours = type(error).__module__ == ArmnnException.__module__
    cause = str(error) if isinstance(error, ArmnnException) else f"{type(error).__name__}: {error}"
    kind = type(error) if ours and isinstance(error, ArmnnException) else RuntimeException
    return kind(f"{cause} (backend {backend}, asked to {action} {label})")
