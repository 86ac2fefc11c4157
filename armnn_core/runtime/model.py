"""The Model that `load` returns: a session of its own, and the maker of further ones."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import cached_property
from threading import get_ident
from time import monotonic, perf_counter
from typing import TYPE_CHECKING, Any

from ..exceptions import ArmnnException, InvalidArgumentException
from ..graph.containers import tensors_in
from ..graph.tensor import Array, Shape, TensorInfo
from .dispatcher import Dispatcher
from .executable import Executable
from .interpreter import Frame
from .session import Family, Session

if TYPE_CHECKING:
    from .cancelling import Watch
    from .placement import Placement
    from .profiling import Profile, ProfileEvent


class Model(Session):
    """A model that is ready to run, for inputs of any size that it takes.

    Threads may share one. Their runs go side by side, unless it has state: then they take turns.
    A pickle carries the source and the options, but no state.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        reduce: Callable[[], tuple[Any, ...]] | None = None,
        on_close: Callable[[], None] = lambda: None,
        *,
        keeps_state: bool = True,
    ) -> None:
        noun = "model" if keeps_state else "network"
        super().__init__(Family(dispatcher, noun), keeps_state=keeps_state)
        self._reduce, self._on_close = reduce, on_close
        self.inputs: dict[str, TensorInfo] = dict(self._model.ports.inputs)
        self.outputs: dict[str, TensorInfo] = dict(self._model.outputs)
        self.dimension_names = dict(self._model.dimension_names)
        """For inputs and outputs: the file's name for each axis, or ""."""
        self.state_pairs = {name: x.output for name, x in self._model.feedback.items()}
        """The inputs that are state, each with the output that feeds it."""

    @property
    def metadata(self) -> dict[str, str | bytes]:
        return self._model.metadata.get()

    @property
    def placement(self) -> tuple[Placement, ...]:
        """Each layer that computes or copies, for the latest shapes; at first, open sizes are 1."""
        return self._locked(self._placement)

    def open_placement(self, shapes: Mapping[str, Shape] | None = None) -> tuple[Placement, ...]:
        """As `placement`, for inputs of `shapes`, and with expressions for the open sizes."""
        return self._locked(self._open_placement, shapes)

    def profile(self, *inputs: Any) -> Profile:
        """Do what `run` does, and time the layers."""
        session = self._free() if self._user else self
        return session._locked(_profile, session, inputs)

    def session(self) -> Session:
        """A context manager that runs as the model does, with state of its own."""
        return Session(self._family)

    def run_together(
        self,
        calls: Mapping[Session, Any],
        *,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> dict[Session, dict[str, Any]]:
        """Run several of this model's sessions in one call, which reads the weights once.

        Each session has its inputs: a dict by name, or the one array. Its sizes are its own, and it
        gets what its `run` would give. If the call fails, no session's state has changed.
        """
        from .cancelling import Watch

        is_valid = isinstance(calls, Mapping) and all(isinstance(x, Session) for x in calls)
        if not is_valid or any(x._family is not self._family for x in calls):
            raise InvalidArgumentException("run_together maps sessions of this model to inputs")
        with ExitStack() as stack:
            watch = None
            if timeout is not None or cancel is not None:
                watch = stack.enter_context(Watch(timeout, cancel))
            for session in self._conductor, *sorted(calls, key=id):
                stack.enter_context(session._held(watch))
            return self._conduct(calls, watch)

    def close(self) -> None:
        """Wait for the runs in progress, and release everything.

        From a signal handler, the run that it interrupted does so when it ends.
        """
        self._family.is_closed = True
        sessions = list(self._family.sessions)
        for session in sessions:
            if session._user == get_ident():
                session._afterwards = self.close
                return
        for session in sessions:
            session._end()
        self._family.dispatcher.close()
        self._on_close()

    def __copy__(self) -> Session:
        return self.__deepcopy__(None)

    def __deepcopy__(self, _: object) -> Session:
        function, arguments = self.__reduce__()
        return function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        self._family.require_open()
        return self._reduce() if self._reduce else super().__reduce__()

    def _prepare_ahead(self) -> None:
        """Do what needs no input: with fixed shapes, all but the run itself."""
        assert self._model.first_shapes is not None
        executable = self._locked(self._prepare, self._model.first_shapes, {})
        if all(None not in x.shape for x in self.inputs.values()) and not self.state_pairs:
            self.outputs = executable.shown_outputs

    def _free(self) -> Session:
        executables = self._model.executables
        has_state = self._model.feedback or any(x.variables for x in executables)
        if not executables or (has_state and self._keeps_state):
            return self
        spare = next((x for x in self._spares.copy() if not x._user), None)
        spare = spare or Session(self._family, keeps_state=self._keeps_state)
        self._spares[spare] = monotonic()
        return spare

    @cached_property
    def _conductor(self) -> Session:
        """It holds the workloads that serve several sessions at once."""
        return self.session()

    def _conduct(
        self, calls: Mapping[Session, Any], watch: Watch | None
    ) -> dict[Session, dict[str, Any]]:
        from .together import run_in_step

        groups: dict[Executable, dict[Session, list[Array]]] = {}
        for session, given in calls.items():
            inputs = session._prepare_for([given], in_company=True) + session._state.arrays
            assert session._executable
            groups.setdefault(session._executable, {})[session] = inputs
        outputs, states = {}, {x: copy(x._state) for x in calls}
        dispatcher, shared = self._family.dispatcher, self._conductor._runners
        for executable, group in groups.items():
            frames = [Frame(x._runners, x._frame.values, None, watch) for x in group]
            each = run_in_step(dispatcher, executable.block, [*group.values()], frames, shared)
            for (session, inputs), results in zip(group.items(), each):
                outputs[session] = executable.named(executable.owned(results, inputs))
                if executable.variables:
                    states[session].update(results[len(executable.outputs) :])
        for session, state in states.items():
            session._state = state
        return {session: outputs[session] for session in calls}

    def _placement(self) -> tuple[Placement, ...]:
        from ..graph.substitution import Substitution

        places, plain = self._open_placement(None), Substitution.at(self._frame.values)
        return tuple(replace(place, layer=plain(place.layer)) for place in places)

    def _open_placement(self, shapes: Mapping[str, Shape] | None) -> tuple[Placement, ...]:
        if not (executable := self._executable) or shapes:
            inputs = tensors_in(self.inputs).items()
            ones = {name: tuple(1 if n is None else n for n in x.shape) for name, x in inputs}
            shapes = shapes or self._model.first_shapes or ones
            try:
                executable = self._prepare(shapes, {})
            except ArmnnException as error:
                raise InvalidArgumentException(
                    f"placement depends on the inputs, and shapes {shapes} will not do ({error}); "
                    "run the model first, or load it with input_shapes"
                ) from error
        return executable.placement.get()


def _profile(session: Session, inputs: Sequence[Any]) -> Profile:
    from .profiling import Profile

    events: list[ProfileEvent] = []
    session._prepare_for(inputs)
    for part in session._executable.parts if session._executable else ():
        part.subgraph.get()
    start = perf_counter()
    outputs = session._run(inputs, None, events)
    duration = perf_counter() - start
    return Profile(outputs, duration, tuple(replace(x, start=x.start - start) for x in events))
