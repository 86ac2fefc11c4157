"""A subgraph that a backend has compiled, and the workloads that sessions borrow from it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ...backend import Split, Support, Timing, Workload
from ...exceptions import ArmnnException, BackendUnavailableException, RuntimeException
from ...graph.sizes import Evaluator, Values
from ...graph.subgraph import Subgraph
from ...graph.tensor import Array
from ...plugins.backend_id import BackendId
from ...plugins.host import StartedBackend, logger
from .interview import in_terms_of, unavailable
from .placement import some


class Compiled:
    """Its workloads are closed when nothing refers to it any more, or by `close`."""

    def __init__(
        self,
        backend: BackendId,
        started: StartedBackend,
        subgraph: Subgraph,
        workload: Workload,
        turns: threading.RLock,
    ) -> None:
        self.backend = backend
        self.subgraph = subgraph
        """As the backend saw it."""
        self.is_resizable = started.takes_open_sizes
        self.allocate = started.backend.allocate if started.overrides("allocate") else None
        types = [(x.shape, x.dtype) for x in subgraph.outputs]
        positions = {kind: position for position, kind in enumerate(dict.fromkeys(types))}
        ends = accumulate(len(shape) for shape, _ in positions)
        self.output_sizes = Evaluator(size for shape, _ in positions for size in shape)
        self.distinct_types = [(slice(n - len(x), n), y) for (x, y), n in zip(positions, ends)]
        """Where a shape is among `output_sizes`, and a dtype. A decoder's caches share one."""
        self.output_types = [positions[kind] for kind in types]
        self._started, self._original = started, workload
        self._turns = turns
        self._can_clone = type(workload).clone is not Workload.clone
        self._idle, self._made = [workload], [workload]
        self.close = weakref.finalize(self, _close, backend, subgraph, self._made, turns)
        self.close.atexit = False

    def borrow(self) -> Workload:
        """A workload that one session may use at any time, until it gives it back."""
        if not self._can_clone:
            return _TakingTurns(self._original, self._turns, self._idle)
        try:
            return self._idle.pop()
        except IndexError:
            self._made.append(workload := self._original.clone())
            return workload

    @property
    def can_be_saved(self) -> bool:
        return self._started.overrides("restore")

    def __reduce__(self) -> tuple[Any, ...]:
        with self._turns:
            saved = self._original.save() if self.can_be_saved else None
        return _restored, (self.backend, self._started, self.subgraph, saved, self._turns)

    def give_back(self, workload: Workload) -> None:
        if self._can_clone:
            self._idle.append(workload)


class _TakingTurns(Workload):
    """One session's hold on a workload that all sessions share."""

    def __init__(self, shared: Workload, turns: threading.RLock, latest: list[Workload]) -> None:
        self._shared, self._turns = shared, turns
        self._latest = latest  # Its one item is the hold whose sizes the workload has.
        self._values: Values | None = None

    def resize(self, values: Values) -> None:
        with self._turns:
            self._values, self._latest[0] = dict(values), self._shared

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        with self._turns:
            self._restore_sizes()
            self._shared.run(inputs, outputs)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        with self._turns:
            self._restore_sizes()
            return self._shared.profile(inputs, outputs)

    def _restore_sizes(self) -> None:
        if self._values is not None and self._latest[0] is not self:
            self._latest[0] = self._shared
            self._shared.resize(self._values)
            self._latest[0] = self


def compile_subgraph(
    id: BackendId, started: StartedBackend, subgraph: Subgraph, turns: threading.RLock
) -> Compiled | Split:
    """The compiled subgraph, or what the backend wants instead."""
    try:
        workload = started.backend.compile(subgraph, started.options)
        if isinstance(workload, Workload):
            return Compiled(id, started, subgraph, workload, turns)
        if isinstance(workload, Split):
            return in_terms_of(subgraph, subgraph, workload)
        if workload or not isinstance(workload, Support):
            raise RuntimeException(
                f"compile gave {workload!r}, not a Workload or Support.no(reason)"
            )
    except BackendUnavailableException as error:
        workload = Support.no(unavailable(id, started, error))
    except Exception as error:
        raise blame(id, "compile", subgraph, error) from error
    return Split(declined=dict.fromkeys(subgraph.layers, workload.reason))


def _restored(
    id: BackendId,
    started: StartedBackend,
    subgraph: Subgraph,
    saved: object,
    turns: threading.RLock,
) -> Compiled:
    if saved is not None and (
        workload := started.backend.restore(subgraph, saved, started.options)
    ):
        return Compiled(id, started, subgraph, workload, turns)
    # A workload that cannot be restored makes the whole entry stale, so that it is written anew.
    compiled = None if saved is not None else compile_subgraph(id, started, subgraph, turns)
    if not isinstance(compiled, Compiled):
        raise RuntimeException(f"backend {id} no longer takes one of its subgraphs")
    return compiled


def _close(
    backend: BackendId, subgraph: Subgraph, workloads: list[Workload], turns: threading.RLock
) -> None:
    with turns:
        while workloads:
            try:
                workloads.pop().close()
            except Exception as error:
                logger.warning("%s", blame(backend, "close", subgraph, error))


def blame(backend: BackendId, action: str, subgraph: Subgraph, error: Exception) -> ArmnnException:
    """`error` as one of our exceptions, naming the backend and its layers."""
    ours = type(error).__module__ == ArmnnException.__module__
    cause = str(error) if isinstance(error, ArmnnException) else f"{type(error).__name__}: {error}"
    layers = some([layer.name for layer in subgraph.layers])
    kind = type(error) if ours and isinstance(error, ArmnnException) else RuntimeException
    return kind(f"{cause} (backend {backend}, asked to {action} {layers})")
