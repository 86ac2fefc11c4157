"""One caller's use of a model: its state, its workloads, and the way through a run."""

from __future__ import annotations

import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import get_ident
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

import numpy as np

from ..exceptions import InvalidArgumentException, RuntimeException
from ..graph.tensor import Array, DType, Shape
from .dispatcher import Dispatcher
from .executable import Executable
from .exits import hold_at_exit
from .interpreter import Frame, PartRunner, Runners, run_block
from .reruns import CONTIGUOUS_AND_ALIGNED, Rerun, rerun_of
from .starting import checked_state, find_first
from .state import State
from .targets import Targets

if TYPE_CHECKING:
    from .cancelling import Watch
    from .profiling import ProfileEvent

T = TypeVar("T")

IDLE_SECONDS = 2.0
"""How long working memory is kept unused, in case calls alternate."""


class Family:
    """What the sessions of one model have in common."""

    def __init__(self, dispatcher: Dispatcher, noun: str) -> None:
        self.dispatcher, self.noun = dispatcher, noun
        self.sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self.is_closed = False

    def require_open(self) -> None:
        if self.is_closed:
            raise RuntimeException(f"the {self.noun} has been closed")


class Session:
    """One caller's use of a model, with state of its own. Sessions share weights and code."""

    def __init__(self, family: Family, *, keeps_state: bool = True) -> None:
        self._runners = Runners()
        family.require_open()
        self._family, self._keeps_state = family, keeps_state
        self._model = family.dispatcher.model
        self._state = State(self._model)
        self._lock = threading.RLock()
        self._user = 0
        """The thread that holds the lock."""
        self._is_closed = False
        self._afterwards: Callable[[], None] | None = None
        """What a signal handler could not do during the run that it interrupted."""
        self._executable: Executable | None = None
        self._frame = Frame(self._runners, {})
        self._direct: PartRunner | None = None
        """The runner of the executable's one part, if no instruction needs routing."""
        self._is_in_company = False
        """Whether the latest run was with other sessions, and so on other workloads."""
        self._types: list[tuple[Shape, DType]] | None = None
        """Inputs of these types can go to the executable as they are."""
        self._rerun: Rerun | None = None
        """A faster way for such inputs, while `_types` holds."""
        self._idle: dict[Executable, float] = {}
        """The executables of earlier runs, whose arenas are still held, and when each last ran."""
        self._spares: dict[Session, float] = {}
        """A model's sessions for callers who come while it runs, and when each was last used."""
        names = tuple(self._model.ports.inputs)
        self._count, self._pick = len(names), operator.itemgetter(*names) if names else lambda _: ()
        hold_at_exit(self._lock)
        family.sessions.add(self)

    def run(
        self,
        *inputs: Any,
        out: Mapping[str, Array] | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> dict[str, Any]:
        """Arrays in input order, or one dict by name, give a dict of fresh arrays.

        Outputs that `out` names are written to its arrays instead. After `timeout` seconds, or once
        `cancel` is set, the run raises `CancelledException` and leaves the state as it was.
        """
        session = self._free() if self._user else self
        if timeout is None and cancel is None:
            if out:
                return session._locked(session._run, inputs, out)
            return session._locked_for(session._run_plainly, inputs)
        from .cancelling import Watch

        with Watch(timeout, cancel) as watch, session._held(watch):
            return session._run(inputs, out, None, watch)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of what the next run starts from, by name. Assign such a dict to replace it."""
        return self._locked(self._read_state)

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        def assign() -> None:
            if isinstance(values, Mapping) and not values:
                return self._reset()
            self._state.assign(*checked_state(self._model, values))
            self._types = None

        self._locked(assign)

    @property
    def length(self) -> int:
        """How many positions the cache holds."""
        return self._locked(self._state.length)

    def rewind(self, count: int) -> None:
        """Drop the cache's last `count` positions, as if the runs had not been given them."""
        if not isinstance(count, int | np.integer) or count < 0:
            raise InvalidArgumentException(f"rewind takes a number of positions, not {count!r}")

        def rewind() -> None:
            self._state.rewind(int(count))
            self._types = None

        if count:
            self._locked(rewind)

    def fork(self) -> Session:
        """A new session that starts from a copy of this one's state."""

        def fork() -> Session:
            other = Session(self._family)
            if not self._state.is_fresh:
                other._state.assign(dict(self._state), self._state.variables)
            return other

        return self._locked(fork)

    def reset_state(self) -> None:
        """Forget what earlier runs have left. Other sessions keep theirs."""
        self._locked(self._reset)

    def close(self) -> None:
        """Wait for the run in progress, and release the state and the working memory."""
        if self._user == get_ident():
            self._afterwards = self._afterwards or self.close
            return
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # By then a driver may be gone, and so may this module's names.
            self._runners.release()

    def __copy__(self) -> Session:
        return self.fork()

    def __deepcopy__(self, _: object) -> Session:
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a session cannot be pickled; pickle its model and its `state`")

    def _free(self) -> Session:
        """The session for a caller who finds this one in use."""
        return self

    def _locked(self, method: Callable[..., T], *arguments: Any) -> T:
        return self._locked_for(lambda given: method(*given), arguments)

    def _locked_for(self, method: Callable[[Sequence[Any]], T], given: Sequence[Any]) -> T:
        """Call `method` as under `_held`, which would add a microsecond to every run."""
        try:
            with self._lock:
                if self._user:
                    raise self._reentered()
                try:
                    self._user = get_ident()  # From here on, a signal handler's `close` waits.
                    if self._is_closed or self._family.is_closed:
                        self._refuse_closed()
                    return method(given)
                finally:
                    self._user = 0
        finally:
            if self._afterwards:
                self._finish_closing()

    @contextmanager
    def _held(self, watch: Watch | None) -> Iterator[None]:
        """Wait for the session, unless the `watch` ends the wait."""
        while not self._lock.acquire(timeout=0.01):
            if watch:
                watch.check()
        try:
            if self._user:
                raise self._reentered()
            try:
                self._user = get_ident()
                if self._is_closed or self._family.is_closed:
                    self._refuse_closed()
                yield
            finally:
                self._user = 0
        finally:
            self._lock.release()
            self._finish_closing()

    def _reentered(self) -> RuntimeException:
        return RuntimeException(f"the {self._family.noun} was called during its own run")

    def _refuse_closed(self) -> NoReturn:
        self._family.require_open()
        raise RuntimeException("the session has been closed")

    def _finish_closing(self) -> None:
        if (afterwards := self._afterwards) and self._user != get_ident():
            self._afterwards = None
            afterwards()

    def _run_plainly(self, given: Sequence[Any]) -> dict[str, Any]:
        types, executable = self._types, self._executable
        is_ready = types and not (self._idle or self._spares)
        if is_ready and executable and self._rerun and (outputs := self._rerun(given)):
            return executable.assembled(outputs) if executable.assemblies else outputs
        outputs = self._run(given, None)
        if types and types is self._types and executable and self._direct and not self._rerun:
            inputs = zip(self._model.ports.inputs, types)
            self._rerun = rerun_of(executable, self._direct, inputs, self._state)
        return outputs

    def _run(
        self,
        given: Sequence[Any],
        out: Mapping[str, Array] | None,
        events: list[ProfileEvent] | None = None,
        watch: Watch | None = None,
    ) -> dict[str, Any]:
        inputs = self._unchanged(given) or self._prepare_for(given)
        executable, state, frame = self._executable, self._state, self._frame
        assert executable
        if self._idle or self._spares:
            self._tidy()
        if not self._direct or watch or events is not None:
            frame = Frame(self._runners, frame.values, events, watch)
        targets = Targets(out, executable, inputs) if out else None
        inputs += state.arrays
        if self._direct:
            resident = executable.block.instructions[0].resident if self._keeps_state else ()
            places = targets.direct if targets else {}
            results = self._direct.run(inputs, frame, places, resident, state.spare)
        else:
            block = executable.block
            slots = {block.outputs[i]: x for i, x in targets.direct.items()} if targets else {}
            results = executable.owned(run_block(block, inputs, frame, slots), inputs)
        outputs = executable.named(results)
        if targets:
            targets.deliver(outputs)
        if state.arrays and self._keeps_state:
            types, self._types = self._types, None
            if state.update(results[len(executable.outputs) :]):
                self._types = types
        return outputs

    def _unchanged(self, given: Sequence[Any]) -> list[Array] | None:
        """The inputs in order, if they are just like the last call's, which needs no preparing."""
        if (types := self._types) is None:
            return None
        if len(given) == 1 and type(given[0]) is dict and len(given[0]) == self._count:
            try:
                picked = self._pick(given[0])
            except KeyError:
                return None
            given = (picked,) if self._count == 1 else picked
        if len(given) != len(types):
            return None
        for x, (shape, dtype) in zip(given, types):
            if (
                type(x) is not np.ndarray
                or x.shape != shape
                or x.dtype != dtype
                or x.flags.num & CONTIGUOUS_AND_ALIGNED != CONTIGUOUS_AND_ALIGNED
            ):
                return None
        return [*given]

    def _prepare_for(self, given: Sequence[Any], *, in_company: bool = False) -> list[Array]:
        arrays = self._model.ports.bind(given)
        self._prepare({name: x.shape for name, x in arrays.items()}, arrays, in_company=in_company)
        return [*arrays.values()]

    def _prepare(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Array], *, in_company: bool = False
    ) -> Executable:
        """Find the executable for inputs of these shapes, and size what it needs."""
        model, state, dispatcher = self._model, self._state, self._family.dispatcher
        self._types = self._rerun = None
        if not model.feedback:
            executable, values = dispatcher.find(shapes, arrays)
        elif state.is_fresh:
            executable, values = find_first(dispatcher, state, shapes, arrays)
        else:
            executable, values = dispatcher.find(*state.joined(shapes, arrays))
        is_direct = executable.is_direct and not in_company
        direct = self._runners.of(executable.parts[0], values) if is_direct else None
        if direct is not self._direct or self._is_in_company != in_company:
            state.forget_devices()  # One workload cannot read what another keeps on its device.
        self._is_in_company = in_company
        state.prepare(executable.variables, values)
        if self._executable is not executable and self._executable:
            self._idle.pop(executable, None)
            self._idle[self._executable] = monotonic()
        self._executable, self._direct, self._frame.values = executable, direct, values
        is_plain = len(shapes) == self._count and model.ports.are_numbers
        if is_plain and not (model.deciding or in_company):
            self._types = [(shapes[name], x.dtype) for name, x in model.ports.inputs.items()]
        return executable

    def _tidy(self) -> None:
        """Release the working memory that has long been idle, or that the model has no use for."""
        long_ago = monotonic() - IDLE_SECONDS
        for spare, since in self._spares.copy().items():
            if since < long_ago and not spare._user:
                del self._spares[spare]  # Its memory goes with the last reference to it.
        known = self._model.executables
        recent = {x: since for x, since in self._idle.items() if since > long_ago and x in known}
        if len(recent) < len(self._idle) and self._executable:
            self._idle = recent
            self._runners.release({part for x in (self._executable, *recent) for part in x.parts})

    def _read_state(self) -> dict[str, Array]:
        """Before a first run it is empty, if only the inputs can tell its shapes."""
        model = self._model
        if self._state.is_fresh:
            infos = *model.ports.inputs.values(), *(x.info for x in model.feedback.values())
            if model.first_shapes is None or any(None in x.shape for x in infos):
                return {}
            self._prepare(model.first_shapes, {})
        return dict(self._state)

    def _reset(self) -> None:
        self._state, self._types, self._rerun = State(self._model), None, None

    def _end(self) -> None:
        with self._lock:
            self._is_closed, self._executable, self._direct = True, None, None
            self._idle, self._spares = {}, {}
            self._reset()
            self._runners.release()
