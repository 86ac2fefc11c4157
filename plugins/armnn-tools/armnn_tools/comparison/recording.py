"""Watches what a backend is really given: its subgraphs, also those in loops, and their data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Array, BackendOptions, IBackendInternal, Subgraph, Workload
from armnn_core.compiler.parsing import Substitution


@dataclass
class Recording:
    """The first run of a subgraph, with plain sizes."""

    subgraph: Subgraph
    inputs: dict[Tensor, Array]
    outputs: dict[Tensor, Array]
    later_runs: int = 0


@contextmanager
def recorded(backend: IBackendInternal) -> Iterator[list[Recording]]:
    """A list that gets a recording whenever a workload that is compiled from now on first runs."""
    recordings: list[Recording] = []
    compile = backend.compile

    def compile_and_watch(subgraph: Subgraph, options: BackendOptions) -> Any:
        result = compile(subgraph, options)
        return _Watched(result, subgraph, recordings) if isinstance(result, Workload) else result

    vars(backend)["compile"] = compile_and_watch
    try:
        yield recordings
    finally:
        del vars(backend)["compile"]


class _Watched(Workload):
    def __init__(self, workload: Workload, subgraph: Subgraph, recordings: list[Recording]) -> None:
        self._workload, self._subgraph, self._recordings = workload, subgraph, recordings
        self._sizes: dict[Any, int] = {}
        self._first: Recording | None = None

    def resize(self, values: Any) -> None:
        self._sizes = dict(values)
        self._workload.resize(values)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if self._first:
            self._first.later_runs += 1
            self._workload.run(inputs, outputs)
            return
        plain = Substitution.at(self._sizes)(self._subgraph) if self._sizes else self._subgraph
        given = _copies(plain.inputs, inputs)
        self._workload.run(inputs, outputs)
        self._first = Recording(plain, given, _copies(plain.outputs, outputs))
        self._recordings.append(self._first)

    def close(self) -> None:
        self._workload.close()


def _copies(tensors: Sequence[Tensor], arrays: Sequence[Array]) -> dict[Tensor, Array]:
    """On the host: an array may be one that the backend has allocated on its device."""
    return {tensor: np.asarray(x).copy() for tensor, x in zip(tensors, arrays)}
