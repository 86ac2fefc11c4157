"""What a network takes, gives and keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...graph.containers import Assembly
from ...graph.network import Network
from ...graph.sizes import Evaluator, is_open
from ...graph.subgraph import Subgraph
from ...graph.tensor import TensorInfo
from ...runtime.executable import Variable


@dataclass(frozen=True)
class Signature:
    """The names of a graph's inputs and outputs. Its variables follow them."""

    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    aliases: Mapping[str, str]
    variables: tuple[Variable, ...]
    assemblies: Mapping[str, Assembly]
    """For the outputs that the caller gets as something else than their tensor, such as a list."""

    @classmethod
    def of(cls, network: Network) -> Signature:
        return cls(
            {name: tensor.info for name, tensor in network.inputs.items()},
            {name: shown(tensor.info) for name, tensor in network.outputs.items()},
            getattr(network, "aliases", {}),
            tuple(
                Variable(name, shown(x.tensor.info), x.initial, Evaluator(x.tensor.shape))
                for name, x in network.states.items()
            ),
            getattr(network, "assemblies", {}),
        )


def graph_of(network: Network) -> Subgraph:
    states = network.states.values()
    return Subgraph(
        tuple(network.layers),
        (*network.inputs.values(), *(state.tensor for state in states)),
        (*network.outputs.values(), *(state.update for state in states)),
    )


def shown(info: TensorInfo) -> TensorInfo:
    """With None for its open sizes."""
    return info.with_shape(None if is_open(size) else size for size in info.shape)
