"""Calls a backend as the core would, but with subgraphs of the caller's choice."""

from collections.abc import Mapping
from contextlib import closing

import numpy as np

import armnn_core as armnn
from armnn_core.backend import Array, BackendOptions, Subgraph, Workload


class Driver:
    def __init__(self, backend_id: str, runtime: armnn.Runtime) -> None:
        self.backend = runtime.device_spec.get_backend(backend_id)
        report = next(x for x in runtime.backend_reports if x.id == backend_id and x.available)
        assert report.version
        self.version = report.version.major, report.version.minor
        defaults = {name: option.default for name, option in report.options.items()}
        settings = defaults | dict(runtime.options.backend_options.get(report.id, {}))
        self.options = BackendOptions(threads=runtime.options.threads, settings=settings)

    def compile(self, subgraph: Subgraph) -> Workload | None:
        """A workload that is ready to run, unless the backend does not take `subgraph` as it is."""
        split = self.backend.choose(subgraph, subgraph)
        if split.declined or set(split.cuts) - {subgraph.layers[0]}:
            return None
        if not isinstance(workload := self.backend.compile(subgraph, self.options), Workload):
            return None
        if self.backend.takes_open_sizes:
            workload.resize({})
        return workload

    def run(
        self, subgraph: Subgraph, values: Mapping[armnn.Tensor, Array]
    ) -> dict[armnn.Tensor, Array] | None:
        if (workload := self.compile(subgraph)) is None:
            return None
        outputs = {x: np.empty(x.shape, x.dtype) for x in subgraph.outputs}
        with closing(workload):
            workload.run([values[x] for x in subgraph.inputs], list(outputs.values()))
        return outputs
