"""The backend: which subgraphs are worth having, and how their binaries are made, kept and run."""

from collections.abc import Sequence

import numpy as np

from armnn_core import BackendUnavailableException
from armnn_core.backend import (
    Array,
    BackendOptions,
    IBackendInternal,
    Layer,
    Option,
    Split,
    Subgraph,
    Workload,
)

from .chip import Binary
from .support import PRODUCTS, NpuSupport


class NpuWorkload(Workload):
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._memory = np.zeros(binary.size, np.uint8)
        self._memory[: len(binary.constants)] = np.frombuffer(binary.constants, np.uint8)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        for region, x in zip(self._binary.inputs, inputs):
            region.view(self._memory)[...] = x
        for command in self._binary.commands:
            command.execute(self._memory)
        for region, x in zip(self._binary.outputs, outputs):
            x[...] = region.view(self._memory)

    def save(self) -> Binary:
        return self._binary


class NpuBackend(IBackendInternal):
    uses_host_memory = False
    integer_tolerance = 1

    def get_id(self) -> str:
        return "SimNpu"

    def get_device_name(self) -> str:
        return "simulated int8 NPU"

    def get_options(self) -> dict[str, Option]:
        return {
            "memory": Option(int, 2 * 2**20, "Bytes on the chip"),
            "min_work": Option(int, 50_000, "The fewest multiplications that are worth a start"),
            "compile_delay": Option(float, 0.02, "Seconds that compiling a command takes"),
        }

    def create_backend_context(self, options: BackendOptions) -> None:
        self._min_work = options.settings["min_work"]

    def get_layer_support(self) -> NpuSupport:
        return NpuSupport()

    def choose(self, subgraph: Subgraph, graph: Subgraph) -> Split:
        if lone := [x for x in subgraph.layers if _is_lone_clamp(x, subgraph)]:
            return Split(declined=dict.fromkeys(lone, "it only clamps behind a product"))
        if (work := sum(map(_work, subgraph.layers))) < self._min_work:
            reason = f"{work} multiplications are not worth starting the chip for"
            return Split(declined=dict.fromkeys(subgraph.layers, reason))
        return Split()

    def compile(self, subgraph: Subgraph, options: BackendOptions) -> Workload | Split:
        try:
            from sim_npu_compiler import compile_subgraph
        except ImportError as error:
            raise BackendUnavailableException(
                "its compiler is not installed; load a cache that `armnn compile` has filled"
            ) from error
        settings = options.settings
        result = compile_subgraph(subgraph, settings["memory"], settings["compile_delay"])
        return result if isinstance(result, Split) else NpuWorkload(result)

    def restore(self, subgraph: Subgraph, saved: Binary, options: BackendOptions) -> Workload:
        return NpuWorkload(saved)


def _is_lone_clamp(layer: Layer, subgraph: Subgraph) -> bool:
    """A clamp is a part of the command before it, whose own result then never exists."""
    if layer.type != "Activation":
        return False
    source = subgraph.producer(x := layer.inputs[0])
    return not (source and source.type in PRODUCTS and subgraph.sole_user(x))


def _work(layer: Layer) -> int:
    """Multiplications: an output's share of the weights for each output, or else one."""
    output = layer.output.info
    depth = layer.inputs[1].info.size // max(output.shape[-1], 1) if layer.type in PRODUCTS else 1
    return output.size * depth
