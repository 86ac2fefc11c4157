"""Watches what a backend is really given: its subgraphs, also those in loops, and their data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_core import BackendRegistry, Tensor
from armnn_core.backend import (
    Array,
    BackendOptions,
    IBackendInternal,
    ILayerSupport,
    Split,
    Subgraph,
    Support,
    Workload,
)
from armnn_core.compiler.parsing import Substitution

from ..conformance.driver import Driver


@dataclass
class Recording:
    """The first run of a subgraph, with plain sizes."""

    subgraph: Subgraph
    inputs: dict[Tensor, Array]
    outputs: dict[Tensor, Array]
    later_runs: int = 0


class Recorder(IBackendInternal):
    """A backend that hands all its work to another, and keeps each workload's first run."""

    def __init__(self, driver: Driver) -> None:
        self.recordings: list[Recording] = []
        self._driver, self._backend = driver, driver.backend
        self.takes_open_sizes = driver.backend.takes_open_sizes

    @contextmanager
    def registered(self) -> Iterator[None]:
        """A Runtime that starts meanwhile has this backend."""
        registry = BackendRegistry.instance()
        registry.register(self.get_id(), lambda: self, version=self._driver.version)
        try:
            yield
        finally:
            registry.deregister(self.get_id())

    def get_id(self) -> str:
        return f"{self._backend.get_id()} (recorded)"

    def get_layer_support(self) -> ILayerSupport:
        return self._backend.get_layer_support()

    def choose(self, subgraph: Subgraph, graph: Subgraph) -> Split:
        return self._backend.choose(subgraph, graph)

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Support | Split:
        made = self._backend.compile(subgraph, self._driver.options)
        return _Watched(made, subgraph, self.recordings) if isinstance(made, Workload) else made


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
