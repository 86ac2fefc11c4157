"""A subgraph as a table of native steps."""

from collections.abc import Sequence
from time import perf_counter

from armnn_core.backend import Array, Subgraph, Timing, Workload
from armnn_neon.lowering.rules import lower
from armnn_neon.native.cores import thread_count
from armnn_neon.options import Options


class NativeWorkload(Workload):
    """Threads beyond the usable cores could only take turns, so `threads` is capped at those."""

    def __init__(self, subgraph: Subgraph, threads: int | None, options: Options) -> None:
        self._schedule = lower(subgraph, thread_count(threads), options)
        self._run = self._schedule.runner()
        vars(self)["run"] = self._run  # It hides the method, and so saves a Python frame.

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._run(inputs, outputs)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Timing]:
        parts = self._schedule.parts()
        marks = [perf_counter()]
        for _, run in parts:
            run(inputs, outputs)
            marks.append(perf_counter())
        return [
            Timing(layers, start - marks[0], end - start)
            for (layers, _), start, end in zip(parts, marks, marks[1:])
        ]

    def close(self) -> None:
        vars(self).clear()
