"""Shows every intermediate tensor to a callback."""

from collections.abc import Callable

from ... import layers
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array, Tensor
from .rewriter import Rewriter, apply_rules


def insert_debug_layers(graph: Subgraph, callback: Callable[[str, Array], object]) -> Subgraph:
    """Put a Debug layer after each output of each layer, which also stops all fusion."""

    def watch(rewriter: Rewriter, layer: Layer) -> tuple[Tensor, ...]:
        debug = layers.Debug(callback)
        return tuple(rewriter.add(debug, x, name=f"{x.name} debug") for x in rewriter.keep(layer))

    return apply_rules(graph, watch)
