"""A subgraph as a table of native steps."""

from collections.abc import Sequence
from time import perf_counter

from armnn_core.backend import Array, Timing, Workload, sizes
from armnn_neon.runtime.runner import Run
from armnn_neon.runtime.saved import SavedSchedule
from armnn_neon.runtime.schedule import Schedule
from armnn_neon.runtime.session import Session


class NativeWorkload(Workload):
    """One session of a schedule."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._session = Session(schedule)
        self._run: Run = self._session.resize({}) if not schedule.open.symbols else _unsized

    def resize(self, values: sizes.Values) -> None:
        if self._schedule.open.symbols:
            self._run = _unsized  # The earlier function holds the earlier arena.
            self._run = self._session.resize(values)

    def clone(self) -> Workload:
        return NativeWorkload(self._schedule)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._run(inputs, outputs)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        parts = self._session.parts()
        marks = [perf_counter()]
        for _, run in parts:
            run(inputs, outputs)
            marks.append(perf_counter())
        return [
            Timing(layers, start - marks[0], end - start)
            for (layers, _), start, end in zip(parts, marks, marks[1:])
        ]

    def save(self) -> SavedSchedule:
        return SavedSchedule.of(self._schedule)

    def close(self) -> None:
        del self._schedule, self._session, self._run


def _unsized(*_: object) -> None:
    raise RuntimeError("a workload with open sizes must be resized before it runs")
