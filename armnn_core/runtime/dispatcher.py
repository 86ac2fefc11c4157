"""Finds the executable for a call, before the run begins. All sessions of a model share one."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping, Sequence
from typing import Protocol

from ..exceptions import ArmnnException
from ..graph.expressions import Symbol
from ..graph.tensor import Array, Shape
from ..store.folder import log
from .compiled_model import MAX_EXECUTABLES, CompiledModel
from .executable import Batch, Dimension, Executable, Part, call_key
from .workloads import Workloads

Found = tuple[Executable, dict[Symbol, int]]


class Supplier(Protocol):
    """What stands above the runtime: it has the compiler and the store."""

    def compile(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Executable: ...

    def batch(self, part: Part, samples: Sequence[Mapping[Symbol, int]]) -> Batch: ...

    def still_holds(self, executable: Executable) -> bool:
        """For one from the store: whether backends give its `answers` again."""

    def store(self, lock: threading.RLock) -> None:
        """The model has changed. Hold the lock while reading it."""

    def close(self) -> None: ...


class Dispatcher:
    def __init__(
        self, model: CompiledModel, workloads: Workloads, supplier: Supplier | None = None
    ) -> None:
        """Without a `supplier`, the model's executables are loaded, and serve every call."""
        self.model, self._workloads, self._supplier = model, workloads, supplier
        self._lock = threading.RLock()
        self._unloaded = set(model.executables if supplier else ())

    def find(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Found:
        """The executable for a call, and the values of its symbols."""
        found = self._match(shapes, arrays)
        if found and found[0] not in self._unloaded:
            return found
        assert self._supplier
        with self._lock:
            while not ((found := self._match(shapes, arrays)) and self._load(found[0])):
                if not found:
                    made = self._supplier.compile(shapes, arrays)
                    self.model.executables = (made, *self.model.executables)[:MAX_EXECUTABLES]
                    self._forget_dropped()
                    self._workloads.is_stored = False
        self._store_changes()
        return found

    def find_batch(
        self, part: Part, samples: Sequence[Mapping[Symbol, int]]
    ) -> tuple[Part | None, dict[Symbol, int]]:
        """The part that serves sessions of these sizes at once, and the values of its symbols."""
        assert self._supplier
        key, sizes = (part, len(samples)), [x[symbol] for x in samples for symbol in part.symbols]
        while True:
            for batch in (known := self.model.batches.get(key, ())):
                if batch.guards(values := dict(zip(batch.symbols, sizes))) == batch.expected:
                    if batch.part and not batch.part.pool:
                        with self._lock:
                            self._workloads.load(batch.part)
                    return batch.part if batch.part and batch.part.pool else None, values
            with self._lock:
                batch = self._supplier.batch(part, samples)
                self.model.batches[key] = (batch, *known)[:MAX_EXECUTABLES]
                self._workloads.is_stored = False
            self._store_changes()

    def keep_starts(self, starts: Sequence[Mapping[str, int | Dimension]]) -> None:
        """Note which shapes of the state to try in later first runs."""
        if tuple(starts) != self.model.starts and self._supplier:
            self.model.starts = tuple(starts)
            self._supplier.store(self._lock)

    def close(self) -> None:
        if self._supplier:
            self._supplier.close()
        self.model.executables, self.model.source = (), None
        self._forget_dropped()
        self._workloads.close()

    def _store_changes(self) -> None:
        with self._lock:
            is_stored, self._workloads.is_stored = self._workloads.is_stored, True
        if self._supplier and not is_stored:
            self._supplier.store(self._lock)

    def _forget_dropped(self) -> None:
        model = self.model
        parts = {part for executable in model.executables for part in executable.parts}
        model.batches = {key: x for key, x in model.batches.items() if key[0] in parts}
        self._unloaded &= set(model.executables)

    def _match(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Found | None:
        model = self.model
        key, sizes = call_key(shapes, arrays, model.deciding), [*itertools.chain(*shapes.values())]
        for executable in (executables := model.executables):
            if (values := executable.bind(key, sizes)) is not None:
                if executable is not executables[0] and self._lock.acquire(blocking=False):
                    ranked = sorted(model.executables, key=lambda x: x is not executable)
                    model.executables = tuple(ranked)
                    self._lock.release()
                return executable, values
        return None

    def _load(self, executable: Executable) -> bool:
        """Make the workloads of an executable from the store, or else drop it."""
        if executable not in self._unloaded:
            return True
        assert self._supplier
        try:
            holds = executable.answers is None or self._supplier.still_holds(executable)
            holds = holds and all(map(self._workloads.load, executable.parts))
        except ArmnnException as error:  # If it lasts, compiling anew raises it for the user.
            log.info("a stored executable is not used: %r", error)
            holds = False
        if not holds:
            self.model.executables = tuple(x for x in self.model.executables if x is not executable)
        self._unloaded.discard(executable)
        return holds
