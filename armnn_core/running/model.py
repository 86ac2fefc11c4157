"""`load`, and the Model that it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ..backend.support import may_take_stand_ins
from ..exceptions import (
    ArmnnException,
    InvalidArgumentException,
    LayerValidationException,
    ParseException,
    UnsupportedOperatorException,
)
from ..graph.limits import Limits
from ..graph.network import Network
from ..graph.signature import Ports
from ..graph.tensor import Array, TensorInfo
from ..parsing.reading import InputShapes, ModelFile, known_shapes, read_source, with_shapes
from ..parsing.source import ModelSource, NetworkSource, ValuesNeeded
from ..planning.library import Library
from ..planning.optimizer import check_precision, hinted
from ..planning.placement import Placement
from ..plugins.backend_id import BackendId, BackendName, backend_ids
from ..plugins.host import StartedBackend, host_of
from ..plugins.options import CreationOptions
from .carried import feedback_of
from .execution import Executor
from .profiling import Profile
from .runtime import Runtime
from .sessions import Callers, Session


@dataclass(frozen=True)
class Recipe:
    """All that makes a Model, and so all that a pickle carries."""

    source: ModelSource
    inputs: dict[str, TensorInfo]
    creation: CreationOptions
    backends: tuple[BackendName, ...] | None
    hints: dict[str, BackendId]
    precision: str
    debug: Callable[[str, Array], object] | None
    state: Mapping[str, str] = field(default_factory=dict)


def load(
    model: ModelFile | Network | ModelSource,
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
    state: Mapping[str, str] | None = None,
) -> Model:
    """Make a model file, its bytes or a Network ready to run on the best available backends.

    The options are those of `CreationOptions`, `parse` and `optimize`. With `runtime`, that Runtime
    is used, and stays open when the model closes. `state` maps inputs to the outputs that feed them
    on the next run; both then leave the signature.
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
    if isinstance(model, ModelSource):  # From a distribution that has read the file itself.
        source = model
    elif not isinstance(model, Network):
        source = read_source(model, outputs, signature, limits)
    elif all(option is None for option in (input_shapes, outputs, signature, limits)):
        source = NetworkSource(model)
    else:
        raise InvalidArgumentException(
            "input_shapes, outputs, signature and limits are options of a file, not of a Network"
        )
    inputs = with_shapes(source, input_shapes)
    creation = runtime.options if runtime else creation
    return Model(
        Recipe(source, inputs, creation, preferences, hinted(hints), precision, debug, state or {}),
        runtime,
    )


class Model:
    """A model that is ready to run, for inputs of any size that it takes.

    Threads may share one. Their runs go side by side, unless it has state: then they take turns.
    A pickle carries the source and the options, but no state.
    """

    def __init__(self, recipe: Recipe, runtime: Runtime | None = None) -> None:
        self._recipe, source = recipe, recipe.source
        feedback = feedback_of(source, recipe.inputs, recipe.state)
        self.inputs: dict[str, TensorInfo] = _without(recipe.inputs, recipe.state)
        self.outputs: dict[str, TensorInfo] = _without(source.outputs, recipe.state.values())
        self.metadata: dict[str, str | bytes] = dict(source.metadata)
        host = host_of((runtime or Runtime(recipe.creation)).device_spec)
        on_close = (lambda: None) if runtime else host.close
        try:
            backends = host.choose(recipe.backends)
        except BaseException:
            on_close()
            raise
        library = Library(
            source,
            recipe.inputs,
            backends,
            recipe.hints,
            recipe.precision,
            recipe.debug,
            recipe.state,
        )
        unranked = {x for x in source.unranked_inputs if recipe.inputs[x] is source.inputs[x]}
        ports = Ports(
            dict(self.inputs), source.aliases, source.optional_inputs, frozenset(unranked)
        )
        self._callers = Callers("model", library, ports, feedback=feedback, on_close=on_close)
        if runtime:
            host.outlive(self._callers)
        try:
            self._plan_ahead(backends.values())
        except BaseException:
            self.close()
            raise

    def run(self, *inputs: Any) -> dict[str, Array]:
        """Arrays in input order, or one dict by name, give a dict of fresh arrays."""
        callers = self._callers
        executor = callers.free() if callers.main.user else callers.main
        return callers.call(executor, Executor.run, inputs, None)

    def profile(self, *inputs: Any) -> Profile:
        """Do what `run` does, and time the layers."""
        return self._callers.profile(self._callers.free(), inputs)

    def session(self) -> Session:
        """A context manager with `run` and `reset_state`, and state of its own."""
        return Session(self._callers)

    @property
    def placement(self) -> tuple[Placement, ...]:
        """Each layer that computes or copies, for the latest shapes; at first, open sizes are 1."""
        return self._callers.call(self._callers.main, self._placement)

    def reset_state(self) -> None:
        """Forget what earlier runs have left. Sessions keep theirs."""
        with self._callers.main.lock:
            self._callers.main.reset_state()

    def close(self) -> None:
        """Wait for the runs in progress, and release everything."""
        self._callers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Model], tuple[Recipe]]:
        return Model, (self._recipe,)

    def _plan_ahead(self, backends: Iterable[StartedBackend]) -> None:
        """Do at load whatever needs no input."""
        source, main = self._recipe.source, self._callers.main
        shapes = known_shapes(source, self.inputs)
        is_fixed = all(None not in info.shape for info in self.inputs.values())
        try:
            if len(shapes) == len(self.inputs):
                runner = self._callers.call(main, Executor.prepare, shapes, {})
                if is_fixed and not self._recipe.state:
                    self.outputs = dict(runner.program.signature.outputs)
                return
        except ValuesNeeded:
            pass
        except (LayerValidationException, ParseException):
            if is_fixed:  # Else the file's stand-ins for the open sizes may be what does not fit.
                raise
        # Without shapes there are no layers to offer, but perhaps nobody takes any StandIn.
        if source.unknown_operators and not any(may_take_stand_ins(x.support) for x in backends):
            raise UnsupportedOperatorException(
                f"no backend supports the operators {', '.join(source.unknown_operators)}"
            )

    def _placement(self, executor: Executor) -> tuple[Placement, ...]:
        if not executor.is_prepared:
            inputs = self.inputs.items()
            ones = {name: tuple(1 if n is None else n for n in x.shape) for name, x in inputs}
            try:
                executor.prepare(ones, {})
            except ArmnnException as error:
                raise InvalidArgumentException(
                    f"placement depends on the inputs, and shapes {ones} will not do ({error}); "
                    "run the model first, or load it with input_shapes"
                ) from error
        return executor.placement()


def _without(ports: Mapping[str, TensorInfo], names: Iterable[str]) -> dict[str, TensorInfo]:
    hidden = set(names)
    return {name: info for name, info in ports.items() if name not in hidden}
