"""Where a model's executables come from: the store if it has them, and else the compiler.

The compiler is imported only when it is needed.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .graph.collector import without_collection
from .graph.expressions import Symbol
from .graph.limits import Limits
from .graph.tensor import Array, Shape
from .plugins.backend_id import BackendId, BackendName
from .plugins.host import Host, StartedBackend
from .plugins.options import CompileOptions
from .runtime.compiled_model import MAX_EXECUTABLES, BackendOrder, CompiledModel
from .runtime.dispatcher import Dispatcher
from .runtime.executable import Batch, Executable, Part
from .runtime.model import Model
from .runtime.workloads import Workloads
from .store.records import Record

if TYPE_CHECKING:
    from .compiler.compiler import Compiler
    from .compiler.sources.source import ModelSource


class CompilingSupplier:
    """Compiles whatever is asked for, and stores nothing."""

    def __init__(
        self,
        model: CompiledModel,
        host: Host,
        names: tuple[BackendName, ...] | None,
        options: CompileOptions,
        backends: dict[BackendId, StartedBackend] | None = None,
    ) -> None:
        """Without `backends`, the host starts those of the `names` when they are first needed."""
        self._model, self._host, self._names, self._options = model, host, names, options
        self._workloads, self._given = Workloads(host), backends

    def new_dispatcher(self) -> Dispatcher:
        return Dispatcher(self._model, self._workloads, self)

    @cached_property
    def _backends(self) -> dict[BackendId, StartedBackend]:
        return self._given or self._host.choose(self._names)

    @cached_property
    def _compiler(self) -> Compiler:
        from .compiler.compiler import Compiler

        return Compiler(self._model, self._backends, self._options, self._workloads)

    def compile(self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]) -> Executable:
        model, ids = self._model, tuple(self._backends)
        if model.order is None or set(model.order.backends) != set(ids):
            model.order = BackendOrder(ids, self._names is None and not self._options.hints)
            if self._options.placement == "measured":
                from .compiler.measuring import fastest

                model.order = fastest(ids, partial(self._trial, shapes, arrays))
        return self._compiler.compile(shapes, arrays)

    def batch(self, part: Part, samples: Sequence[Mapping[Symbol, int]]) -> Batch:
        from .compiler.planning.batching import batch_of

        with self._workloads.plugin_lock, without_collection():
            return batch_of(part, samples, self._backends[part.backend], self._workloads)

    def still_holds(self, executable: Executable) -> bool:
        return self._compiler.still_holds(executable)

    def store(self, lock: threading.RLock) -> None:
        pass

    def close(self) -> None:
        vars(self).pop("_compiler", None)

    @contextmanager
    def _trial(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array], order: BackendOrder
    ) -> Iterator[Callable[[], object]]:
        """A run of the first call. Where that has no arrays yet, it has zeros."""
        blank = replace(
            self._model, executables=(), batches={}, order=order, groups=dict(self._model.groups)
        )
        options = self._options._replace(debug=None)
        supplier = CompilingSupplier(blank, self._host, None, options, self._backends)
        with Model(supplier.new_dispatcher()) as model:
            zeros = {x: np.zeros(shapes.get(x, ()), y.dtype) for x, y in model.inputs.items()}
            feeds = zeros | {
                x: arrays[x] for x in shapes if x in arrays and x not in blank.feedback
            }

            def run() -> None:
                if model.state_pairs:
                    model.reset_state()
                model.run(feeds)

            yield run


class StoringSupplier(CompilingSupplier):
    """Starts from the store's entry for the model, and replaces it whenever there is more."""

    def __init__(
        self,
        file: Any,
        host: Host,
        names: tuple[BackendName, ...] | None,
        options: CompileOptions,
        cache: bool | str | os.PathLike[str],
    ) -> None:
        self._record = record = _record_of(file, host, names, options, cache)
        self._writes, self._is_waiting = 0, False
        model = record.read() if record else None
        self._was_stored = model is not None
        if model is None:
            from .compiler.opening import open_model

            model, data_files = open_model(file, options)
            if record:
                record.depend_on(("data", name) for name in data_files)
                if cache is True and not host.options.threads:
                    record.hash_ahead()
        super().__init__(model, host, names, options)

    def source(self) -> ModelSource:
        assert self._model.source
        return self._model.source.get()

    def prepare(self, model: Model) -> None:
        """Do at load whatever needs no input."""
        if not self._was_stored:
            from .compiler.opening import compile_ahead

            compile_ahead(
                self._model, model._prepare_ahead, self._backends, self._options.precision
            )
            return
        self._host.warn_of_absent(self._names or ())
        is_fixed = all(None not in x.shape for x in model.inputs.values())
        if is_fixed and self._model.first_shapes is not None:
            model._prepare_ahead()

    def store(self, lock: threading.RLock) -> None:
        # A model that compiles for ever new values would else be written for ever.
        if self._record and not self._is_waiting and self._writes < MAX_EXECUTABLES:
            self._writes, self._is_waiting = self._writes + 1, True
            # The writer is one more busy thread, which a caller who counts them has not allowed.
            self._record.write(partial(self._write, lock), wait=bool(self._host.options.threads))

    def close(self) -> None:
        if self._record:
            self._record.wait()
        super().close()

    def _write(self, lock: threading.RLock, put: Callable[[object], None]) -> None:
        assert self._record
        with lock:
            self._is_waiting, model = False, self._model
            executables = tuple(x for x in model.executables if x.is_storable)
            if not executables or self._host.has_failures():
                return
            if not self._was_stored:
                from .compiler.opening import code_of

                self._record.depend_on(code_of(self.source()))
            used = {part.backend for x in executables for part in x.parts}
            checked = self._host.must_check(self._names) | used
            self._record.depend_on(("device", id) for id in checked)
            put(replace(model, executables=executables))


def _record_of(
    file: object,
    host: Host,
    names: tuple[BackendName, ...] | None,
    options: CompileOptions,
    cache: bool | str | os.PathLike[str],
) -> Record | None:
    # The code of a backend that a program registers may be anywhere, and may hold any values.
    if not Record.takes(file, cache) or (cache is True and host.has_registered(names)):
        return None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = (options.limits or Limits()).chosen()
    key = (
        options._replace(limits=None),
        limits,
        names,
        host.options.threads or cores,
        host.fingerprint(names),
    )
    return Record(file, cache, key, host.device_of)  # type: ignore[arg-type]
