"""The callers of one model: they share its programs, and each has an executor."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from threading import get_ident
from time import perf_counter
from typing import Any, Self, TypeVar

from ..exceptions import RuntimeException
from ..graph.signature import Ports
from ..graph.tensor import Array
from .carried import Feedback
from .execution import Executor, Programs
from .exits import hold_at_exit
from .profiling import Profile, ProfileEvent

T = TypeVar("T")


class Callers:
    """Hands out executors. `what` names the thing that they run; `feedback` is as for them."""

    def __init__(
        self,
        what: str,
        programs: Programs,
        ports: Ports,
        *,
        feedback: Mapping[str, Feedback] | None,
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self._what, self._programs, self._ports = what, programs, ports
        self._feedback, self._on_close = feedback, on_close
        self._closed = False
        self._all: set[Executor] = set()
        self._spare: list[Executor] = []
        self.main = self.new()
        """The one that has the model's own state."""

    def new(self) -> Executor:
        self._require_open()
        executor = Executor(self._programs, self._ports, feedback=self._feedback)
        hold_at_exit(executor.lock)
        self._all.add(executor)
        return executor

    def free(self) -> Executor:
        """The main executor or, if that is in use and there is no state to share, another."""
        programs = self._programs.programs
        has_state = self._feedback or any(program.signature.initial_state for program in programs)
        if not self.main.user or not programs or (has_state and self._feedback is not None):
            return self.main
        for executor in self._spare:
            if not executor.user:
                return executor
        self._spare.append(executor := self.new())
        return executor

    def call(self, executor: Executor, method: Callable[..., T], *arguments: Any) -> T:
        """Wait for `executor`, and call `method` on it."""
        try:
            with executor.lock:
                if executor.user:
                    raise RuntimeException(f"the {self._what} was called during its own run")
                try:
                    executor.user = get_ident()
                    if self._closed or executor.closed:
                        self._require_open()
                        raise RuntimeException("the session has been closed")
                    return method(executor, *arguments)
                finally:
                    executor.user = 0
        finally:
            if (then := executor.then) and executor.user != get_ident():
                executor.then = None
                then()

    def profile(self, executor: Executor, inputs: Sequence[Any]) -> Profile:
        def timed(executor: Executor) -> Profile:
            events: list[ProfileEvent] = []
            executor.prepare_for(inputs)
            start = perf_counter()
            outputs = executor.run(inputs, events)
            duration = perf_counter() - start
            return Profile(
                outputs, duration, tuple(replace(x, start=x.start - start) for x in events)
            )

        return self.call(executor, timed)

    def end(self, executor: Executor) -> None:
        """Wait for its run, and give its workloads back."""
        if executor.user == get_ident():
            executor.then = executor.then or (lambda: self.end(executor))
            return
        with executor.lock:
            executor.release()
        self._all.discard(executor)

    def close(self) -> None:
        """Wait for the runs in progress. From a signal handler, the interrupted run finishes it."""
        self._closed = True
        executors = list(self._all)
        for executor in executors:
            if executor.user == get_ident():
                executor.then = self.close
                return
        for executor in executors:
            self.end(executor)
        self._programs.close()
        self._on_close()

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeException(f"the {self._what} has been closed")


class Session:
    """One caller's use of a model, with state of its own. Sessions share weights and programs."""

    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._executor = callers.new()
        self._end = weakref.finalize(self, callers.end, self._executor)
        self._end.atexit = False

    def run(self, *inputs: Any) -> dict[str, Array]:
        """As `Model.run`."""
        return self._callers.call(self._executor, Executor.run, inputs, None)

    def reset_state(self) -> None:
        """Forget what earlier runs of this session have left."""
        self._callers.call(self._executor, Executor.reset_state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
