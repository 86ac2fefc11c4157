"""The Model that `load` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..backend.support import may_take_stand_ins
from ..compiler.planning.arrangement import Request
from ..compiler.planning.library import Choices, Library, Preference, Shelf
from ..compiler.planning.placement import Placement
from ..compiler.planning.rehearsal import rehearse
from ..compiler.sources.reading import known_shapes
from ..compiler.sources.source import ModelSource, ValuesNeeded
from ..exceptions import (
    ArmnnException,
    InvalidArgumentException,
    LayerValidationException,
    ParseException,
    UnsupportedOperatorException,
)
from ..graph.containers import tensors_in
from ..graph.limits import Limits
from ..graph.signature import Ports
from ..graph.tensor import Array, Shape, TensorInfo
from ..plugins.backend_id import BackendId, BackendName
from ..plugins.host import Host, StartedBackend, host_of
from ..plugins.options import CreationOptions
from .carried import feedback_of
from .execution import Executor
from .measuring import fastest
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
    choices: Choices


@dataclass(frozen=True)
class Lease:
    """A model's use of a Runtime, which is the caller's or else its own."""

    host: Host
    backends: Mapping[BackendId, StartedBackend]
    is_own: bool

    @classmethod
    def of(
        cls, runtime: Runtime | None, creation: CreationOptions, names: Iterable[BackendName] | None
    ) -> Lease:
        host = host_of((runtime or Runtime(creation)).device_spec)
        try:
            return cls(host, host.choose(names), is_own=runtime is None)
        except BaseException:
            cls(host, {}, is_own=runtime is None).end()
            raise

    def end(self) -> None:
        if self.is_own:
            self.host.close()


class Model:
    """A model that is ready to run, for inputs of any size that it takes.

    Threads may share one. Their runs go side by side, unless it has state: then they take turns.
    A pickle carries the source and the options, but no state.
    """

    def __init__(
        self,
        recipe: Recipe,
        lease: Lease | None = None,
        shelf: Shelf | None = None,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._recipe, source, state = recipe, recipe.source, recipe.choices.state
        lease = lease or Lease.of(None, recipe.creation, recipe.backends)
        with ExitStack() as on_failure:
            on_failure.callback(lease.end)
            feedback = feedback_of(source, recipe.inputs, state)
            self.inputs: dict[str, TensorInfo] = _without(recipe.inputs, state)
            self.outputs: dict[str, TensorInfo] = _without(source.outputs, state.values())
            self.metadata: dict[str, str | bytes] = dict(source.metadata)
            library = Library(
                source,
                recipe.inputs,
                lease.backends,
                recipe.choices,
                shelf or Shelf(),
                on_change,
                partial(_preferred, recipe, lease),
            )
            unranked = {x for x in source.unranked_inputs if recipe.inputs[x] is source.inputs[x]}
            ports = Ports(
                dict(self.inputs), source.aliases, source.optional_inputs, frozenset(unranked)
            )
            self._callers = Callers("model", library, ports, feedback=feedback, on_close=lease.end)
            on_failure.callback(self.close)
            if not lease.is_own:
                lease.host.outlive(self._callers)
            self._plan_ahead(lease.backends, is_known=bool(library.programs))
            on_failure.pop_all()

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

    def _plan_ahead(self, backends: Mapping[BackendId, StartedBackend], *, is_known: bool) -> None:
        """Do at load whatever needs no input."""
        source, main = self._recipe.source, self._callers.main
        shapes = known_shapes(source, self.inputs)
        is_fixed = all(None not in info.shape for info in self.inputs.values())
        try:
            if len(shapes) == len(self.inputs):
                runner = self._callers.call(main, Executor.prepare, shapes, {})
                if is_fixed and not self._recipe.choices.state:
                    self.outputs = runner.program.signature.shown_outputs
                return
        except ValuesNeeded:
            pass
        except (LayerValidationException, ParseException):
            if is_fixed:  # Else the file's stand-ins for the open sizes may be what does not fit.
                raise
        # Without shapes there are no layers to offer, but perhaps nobody takes any StandIn.
        supports = [x.support for x in backends.values()]
        if source.unknown_operators and not any(map(may_take_stand_ins, supports)):
            raise UnsupportedOperatorException(
                f"no backend supports the operators {', '.join(source.unknown_operators)}",
                custom_operators=source.unknown_operators,
            )
        if source.is_small and not (is_known or is_fixed or source.unranked_inputs):
            request = Request(backends, {}, self._recipe.choices.precision, Limits())
            rehearse(source, tensors_in(self._recipe.inputs), request)

    def _placement(self, executor: Executor) -> tuple[Placement, ...]:
        if not executor.is_prepared:
            inputs = tensors_in(self.inputs).items()
            ones = {name: tuple(1 if n is None else n for n in x.shape) for name, x in inputs}
            try:
                executor.prepare(ones, {})
            except ArmnnException as error:
                raise InvalidArgumentException(
                    f"placement depends on the inputs, and shapes {ones} will not do ({error}); "
                    "run the model first, or load it with input_shapes"
                ) from error
        return executor.placement()


def _preferred(
    recipe: Recipe, lease: Lease, shapes: Mapping[str, Shape], arrays: Mapping[str, Array]
) -> Preference:
    """For a model's first call. Where that has no arrays yet, zeros are timed."""
    if not recipe.choices.measured:
        return Preference(tuple(lease.backends), recipe.choices.by_cost)

    @contextmanager
    def trial(preference: Preference) -> Iterator[Callable[[], object]]:
        quiet = replace(recipe, choices=replace(recipe.choices, debug=None))
        with Model(quiet, replace(lease, is_own=False), Shelf(preference)) as model:
            zeros = {name: np.zeros(shapes[name], x.dtype) for name, x in model.inputs.items()}
            feeds = zeros | {x: y for x, y in arrays.items() if x not in recipe.choices.state}

            def run() -> None:
                model.reset_state()
                model.run(feeds)

            yield run

    return fastest(list(lease.backends), trial)


def _without(ports: Mapping[str, TensorInfo], names: Iterable[str]) -> dict[str, TensorInfo]:
    hidden = set(names)
    return {name: info for name, info in ports.items() if name not in hidden}
