"""Compiled subgraphs, and the host arrays that join them."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import numpy as np

from ..backend import Support, Workload, plan_memory
from ..exceptions import ArmnnException, RuntimeException
from ..graph.signature import bind_inputs
from ..graph.subgraph import Subgraph
from ..graph.tensor import Array, Tensor
from ..planning.optimizer import OptimizedNetwork
from ..planning.placement import some
from ..plugins.backend_id import BackendId
from ..plugins.device_spec import logger
from .profiling import Profile, ProfileEvent

_CONTIGUOUS_AND_ALIGNED = 0x101  # Bits of `ndarray.flags.num`.
_EXIT_PATIENCE_SECONDS = 10

_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()


@atexit.register
def _stop_other_threads() -> None:
    """A daemon thread that is inside a driver when Python finalizes can abort the process."""
    for lock in list(_locks):
        lock.acquire(timeout=_EXIT_PATIENCE_SECONDS)


@dataclass(frozen=True)
class _Step:
    backend: BackendId
    subgraph: Subgraph
    workload: Workload


class LoadedNetwork:
    """Runs a network for one set of input shapes. Each run starts from the initial state."""

    def __init__(self, optimized: OptimizedNetwork) -> None:
        optimized, self._steps = _compile(optimized)
        self.placement = optimized.placement
        self._signature = signature = optimized._request.signature
        self.inputs, self.outputs = signature.inputs, signature.outputs
        self._sources, self._results = signature.sources, optimized._graph.outputs
        self._between = _plan_boundaries(self._steps, self._results)
        self._lock = threading.RLock()
        _locks.add(self._lock)
        self._closed = False

        self._input_types = [(info.shape, info.dtype) for info in self.inputs.values()]
        self._result_types = [(tensor.shape, tensor.dtype) for tensor in self._results]
        self._output_names = tuple(self.outputs)
        # The usual case needs no routing: one workload has the network's own inputs and outputs.
        edges = [(step.subgraph.inputs, step.subgraph.outputs) for step in self._steps]
        self._sole = self._steps[0] if edges == [(self._sources, self._results)] else None

    def run(self, *inputs: Any) -> dict[str, Array]:
        """Arrays in input order, or one dict by name, give a dict of fresh arrays."""
        results = self._execute(self._bind(inputs))
        return dict(zip(self._output_names, results))

    def profile(self, *inputs: Any) -> Profile:
        """Do what `run` does, and time the layers."""
        return self._profile(self._bind(inputs))[0]

    def close(self) -> None:
        """Wait for a run in progress, and release the workloads."""
        with self._lock:
            steps, self._steps, self._sole, self._between = self._steps, [], None, {}
            self._closed = True
            _close(steps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fits(self, inputs: Sequence[Any]) -> bool:
        """Whether `inputs` can go to the workloads as they are."""
        if len(inputs) != len(self._input_types):
            return False
        for x, (shape, dtype) in zip(inputs, self._input_types):
            if (
                type(x) is not np.ndarray
                or x.shape != shape
                or x.dtype != dtype
                or x.flags.num & _CONTIGUOUS_AND_ALIGNED != _CONTIGUOUS_AND_ALIGNED
            ):
                return False
        return True

    def _bind(self, inputs: Sequence[Any]) -> list[Array]:
        if not self._fits(inputs):
            inputs = bind_inputs(self.inputs, self._signature.aliases, inputs)
        return [*inputs, *self._signature.initial_state]

    def _profile(self, sources: list[Array]) -> tuple[Profile, list[Array]]:
        events: list[ProfileEvent] = []
        start = perf_counter()
        results = self._execute(sources, events)
        outputs = dict(zip(self._output_names, results))
        return Profile(outputs, perf_counter() - start, tuple(events)), results

    def _execute(
        self, sources: list[Array], events: list[ProfileEvent] | None = None
    ) -> list[Array]:
        """The outputs and then the new state, from the inputs and then the state."""
        results = []
        try:
            for shape, dtype in self._result_types:
                results.append(np.empty(shape, dtype))
        except MemoryError as error:
            raise RuntimeException(f"there is no memory for the outputs: {error}") from None
        with self._lock:
            if (step := self._sole) and events is None:
                try:
                    step.workload.run(sources, results)
                except Exception as error:
                    raise _blame(step.backend, "run", step.subgraph, error) from error
            else:
                self._route(sources, results, events)
        return results

    def _route(
        self, sources: list[Array], results: list[Array], events: list[ProfileEvent] | None
    ) -> None:
        if self._closed:
            raise RuntimeException("the network has been closed")
        origin = perf_counter()
        arrays = (
            self._between | dict(zip(self._results, results)) | dict(zip(self._sources, sources))
        )
        for step in self._steps:
            inputs = [arrays[tensor] for tensor in step.subgraph.inputs]
            outputs = [arrays[tensor] for tensor in step.subgraph.outputs]
            try:
                if events is None:
                    step.workload.run(inputs, outputs)
                else:
                    events += _timed(step, inputs, outputs, perf_counter() - origin)
            except Exception as error:
                raise _blame(step.backend, "run", step.subgraph, error) from error
        # No workload writes a result that is a constant, an input or the same as another result.
        for tensor, result in zip(self._results, results):
            if (value := arrays[tensor] if tensor.data is None else tensor.data) is not result:
                result[...] = value


def _timed(
    step: _Step, inputs: list[Array], outputs: list[Array], start: float
) -> list[ProfileEvent]:
    """Run a step. Layers that the backend made up for one of the subgraph's count as that one."""
    own = set(step.subgraph.layers)
    by_name = {layer.name: layer for layer in reversed(step.subgraph.layers)}
    events = []
    for timing in step.workload.profile(inputs, outputs):
        timed = timing.layers or step.subgraph.layers
        layers = dict.fromkeys(x if x in own else by_name.get(x.name, x) for x in timed)
        names, types = zip(*((layer.name, layer.type) for layer in layers))
        events.append(
            ProfileEvent(names, types, step.backend, start + timing.start, timing.duration)
        )
    return events


def _compile(optimized: OptimizedNetwork) -> tuple[OptimizedNetwork, list[_Step]]:
    """Compile every subgraph, placing the network anew whenever a backend declines one."""
    compiled: dict[object, _Step] = {}
    try:
        while True:
            keys = [(id, part.layers, part.outputs) for id, part in optimized.subgraphs]
            for key, (id, part) in zip(keys, optimized.subgraphs):
                if key not in compiled:
                    workload = _compile_one(optimized, id, part)
                    if isinstance(workload, Support):
                        reason = workload.reason or "declined"
                        optimized = optimized._refused(
                            id, part.layers, reason
                        )._with_copies_accepted()
                        break
                    compiled[key] = _Step(id, part, workload)
            else:
                return optimized, [compiled.pop(key) for key in keys]
    finally:
        _close(list(compiled.values()))


def _compile_one(optimized: OptimizedNetwork, id: BackendId, part: Subgraph) -> Workload | Support:
    started = optimized._request.backends[id]
    try:
        workload = started.backend.compile(part, started.options)
        if not isinstance(workload, Workload) and (workload or not isinstance(workload, Support)):
            raise RuntimeException(
                f"compile gave {workload!r}, not a Workload or Support.no(reason)"
            )
    except Exception as error:
        raise _blame(id, "compile", part, error) from error
    return workload


def _plan_boundaries(steps: list[_Step], results: Sequence[Tensor]) -> dict[Tensor, Array]:
    """Views of one arena for the tensors that pass from one subgraph to another."""
    returned = set(results)
    sizes = {x: x.info.nbytes for step in steps for x in step.subgraph.outputs if x not in returned}
    plan = plan_memory((step.subgraph.inputs + step.subgraph.outputs for step in steps), sizes)
    try:
        arena = np.empty(plan.size, np.uint8)
    except MemoryError as error:
        raise RuntimeException(f"there is no memory for the network's tensors: {error}") from None
    return {
        x: arena[offset : offset + sizes[x]].view(x.dtype).reshape(x.shape)
        for x, offset in plan.offsets.items()
    }


def _close(steps: list[_Step]) -> None:
    for step in steps:
        try:
            step.workload.close()
        except Exception as error:
            logger.warning("%s", _blame(step.backend, "close", step.subgraph, error))


def _blame(backend: BackendId, action: str, subgraph: Subgraph, error: Exception) -> ArmnnException:
    """`error` as one of our exceptions, naming the backend and its layers."""
    ours = type(error).__module__ == ArmnnException.__module__
    cause = str(error) if isinstance(error, ArmnnException) else f"{type(error).__name__}: {error}"
    layers = some([layer.name for layer in subgraph.layers])
    kind = type(error) if ours and isinstance(error, ArmnnException) else RuntimeException
    return kind(f"{cause} (backend {backend}, asked to {action} {layers})")
