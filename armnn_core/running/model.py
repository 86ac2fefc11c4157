"""`load`, and the Model that it returns."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..exceptions import ArmnnException, InvalidArgumentException, RuntimeException
from ..graph.limits import Limits
from ..graph.network import Network
from ..graph.signature import bind_inputs
from ..graph.tensor import Array, Shape, TensorInfo
from ..parsing.reading import (
    InputShapes,
    ModelFile,
    build_network,
    known_shapes,
    read_source,
    with_shapes,
)
from ..parsing.source import ModelSource, NetworkSource, ValuesNeeded
from ..planning.optimizer import check_precision, optimize
from ..planning.placement import Placement
from ..plugins.backend_id import BackendName, backend_ids
from .loaded_network import LoadedNetwork
from .profiling import Profile
from .runtime import CreationOptions, Runtime

MAX_PLANS = 16


@dataclass(frozen=True)
class _Recipe:
    """All that makes a Model, and so all that a pickle carries."""

    source: ModelSource
    inputs: dict[str, TensorInfo]
    creation: CreationOptions
    backends: tuple[BackendName, ...] | None
    optimizer_options: dict[str, Any]


def load(
    model: ModelFile | Network,
    *,
    backends: BackendName | Iterable[BackendName] | None = None,
    threads: int | None = None,
    backend_options: Mapping[Any, Mapping[str, Any]] | None = None,
    dynamic_backends_path: str | os.PathLike[str] | None = None,
    runtime: Runtime | None = None,
    input_shapes: InputShapes | None = None,
    outputs: str | Iterable[str] | None = None,
    signature: str | None = None,
    limits: Limits | None = None,
    precision: str = "fp32",
    hints: Mapping[str, BackendName] | None = None,
    debug: Callable[[str, Array], object] | None = None,
) -> Model:
    """Make a model file, its bytes or a Network ready to run on the best available backends.

    The options are those of `CreationOptions`, `parse` and `optimize`. With `runtime`, that Runtime
    is used, and stays open when the model closes.
    """
    check_precision(precision)
    preferences = None if backends is None else backend_ids(backends)
    if runtime and any(x is not None for x in (threads, backend_options, dynamic_backends_path)):
        raise InvalidArgumentException(
            "threads, backend_options and dynamic_backends_path are options of a Runtime; "
            "with runtime=, give them to its CreationOptions"
        )
    creation = CreationOptions(
        dynamic_backends_path=dynamic_backends_path,
        backends=preferences,
        backend_options=backend_options or {},
        threads=threads,
    )
    source: ModelSource
    if not isinstance(model, Network):
        source = read_source(model, outputs, signature, limits)
    elif all(option is None for option in (input_shapes, outputs, signature, limits)):
        source = NetworkSource(model)
    else:
        raise InvalidArgumentException(
            "input_shapes, outputs, signature and limits are options of a file, not of a Network"
        )
    inputs = with_shapes(source, input_shapes)
    options = {"precision": precision, "hints": hints, "debug": debug}
    creation = runtime.options if runtime else creation
    return Model(_Recipe(source, inputs, creation, preferences, options), runtime)


class Model:
    """A model that is ready to run. Threads may share one: its runs take turns.

    It keeps a plan for each of the last `MAX_PLANS` sets of input shapes, and the state of
    recurrent layers. A pickle carries the source and the options, but no state.
    """

    def __init__(self, recipe: _Recipe, runtime: Runtime | None = None) -> None:
        self._recipe = recipe
        self._runtime = runtime or Runtime(recipe.creation)
        self._owns_runtime = runtime is None
        self._lock = threading.Lock()
        self._closed = False
        self._plans: OrderedDict[Hashable, LoadedNetwork] = OrderedDict()
        self._current: LoadedNetwork | None = None
        self._deciding: tuple[str, ...] = ()  # The inputs whose values are part of a plan's key.
        self._state: list[Array] = []
        self.inputs: dict[str, TensorInfo] = dict(recipe.inputs)
        self.outputs: dict[str, TensorInfo] = dict(recipe.source.outputs)
        try:
            self._backends = tuple(self._runtime.device_spec._choose(recipe.backends))
            self._plan_ahead()
        except BaseException:
            self.close()
            raise

    def run(self, *inputs: Any) -> dict[str, Array]:
        """Arrays in input order, or one dict by name, give a dict of fresh arrays."""
        with self._lock:
            plan = self._current
            if plan is None or self._deciding or not plan._fits(inputs):
                plan, inputs = self._prepare(inputs)
            results = plan._execute([*inputs, *self._state])
            if self._state:
                self._state = results[len(plan.outputs) :]
        return dict(zip(plan._output_names, results))

    def profile(self, *inputs: Any) -> Profile:
        """Do what `run` does, and time the layers."""
        with self._lock:
            plan, inputs = self._prepare(inputs)
            profile, results = plan._profile([*inputs, *self._state])
            self._state = results[len(plan.outputs) :]
        return profile

    @property
    def placement(self) -> tuple[Placement, ...]:
        """Each layer that computes or copies, for the latest shapes; at first, open sizes are 1."""
        with self._lock:
            self._require_open()
            return (self._current or self._plan_for_ones()).placement

    def reset_state(self) -> None:
        """Forget what recurrent layers have kept from earlier runs."""
        with self._lock:
            self._state = list(self._current._signature.initial_state) if self._current else []

    def close(self) -> None:
        """Wait for a run in progress, and release everything."""
        with self._lock:
            self._closed, self._current = True, None
            while self._plans:
                self._plans.popitem()[1].close()
            if self._owns_runtime:
                self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Model], tuple[_Recipe]]:
        return Model, (self._recipe,)

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeException("the model has been closed")

    def _plan_ahead(self) -> None:
        """Do at load whatever needs no input."""
        source, inputs = self._recipe.source, self._recipe.inputs
        shapes = known_shapes(source, inputs)
        try:
            plan = self._plan(shapes, {}) if len(shapes) == len(inputs) else None
        except ValuesNeeded as needed:
            plan, self._deciding = None, needed.names
        if plan is None:
            self._refuse_unknown_operators()
        elif all(None not in info.shape for info in inputs.values()):
            self.outputs = dict(plan.outputs)

    def _refuse_unknown_operators(self) -> None:
        """Without shapes there are no layers to offer, but perhaps nobody takes any StandIn."""
        unknown = self._recipe.source.unknown_operators
        started = self._runtime.device_spec._choose(self._backends).values()
        if unknown and not any(
            backend.support._wants_to_be_asked("StandIn") for backend in started
        ):
            raise InvalidArgumentException(
                f"no backend supports the operators {', '.join(unknown)}"
            )

    def _plan_for_ones(self) -> LoadedNetwork:
        inputs = self._recipe.inputs.items()
        ones = {name: tuple(1 if size is None else size for size in x.shape) for name, x in inputs}
        try:
            return self._plan(ones, {})
        except ArmnnException as error:
            raise InvalidArgumentException(
                f"placement depends on the inputs, and shapes {ones} will not do ({error}); "
                "run the model first, or load it with input_shapes"
            ) from error

    def _prepare(self, inputs: Sequence[Any]) -> tuple[LoadedNetwork, tuple[Array, ...]]:
        self._require_open()
        expected = self._recipe.inputs
        arrays = dict(zip(expected, bind_inputs(expected, self._recipe.source.aliases, inputs)))
        shapes = {name: array.shape for name, array in arrays.items()}
        while True:
            try:
                plan = self._plan(shapes, {name: arrays[name].copy() for name in self._deciding})
                return plan, tuple(arrays.values())
            except ValuesNeeded as needed:
                if set(needed.names) <= set(self._deciding):
                    raise
                self._deciding = tuple(dict.fromkeys(self._deciding + needed.names))

    def _plan(self, shapes: Mapping[str, Shape], values: Mapping[str, Array]) -> LoadedNetwork:
        """Make the plan for these shapes and values the current one."""
        key = (*shapes.values(), *(value.tobytes() for value in values.values()))
        if key not in self._plans:
            network = build_network(self._recipe.source, shapes, values)
            spec, options = self._runtime.device_spec, self._recipe.optimizer_options
            self._plans[key] = self._runtime.load_network(
                optimize(network, self._backends, spec, **options)
            )
        self._plans.move_to_end(key)
        plan = self._plans[key]
        initial = plan._signature.initial_state
        fits = [(x.shape, x.dtype) for x in initial] == [(x.shape, x.dtype) for x in self._state]
        self._current, self._state = plan, self._state if fits else list(initial)
        if len(self._plans) > MAX_PLANS:
            self._plans.popitem(last=False)[1].close()
        return plan
