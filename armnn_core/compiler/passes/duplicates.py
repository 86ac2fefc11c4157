"""Computes once what a graph computes several times, such as each block's positions and mask."""

from collections.abc import Hashable

from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, content_of, view_of
from .rewriter import Rewriter, apply_rules


def merge_duplicates(graph: Subgraph) -> Subgraph:
    """Only transformers repeat enough for the search to pay."""
    if not any(layer.type == "Attention" for layer in graph.layers):
        return graph
    seen: dict[Hashable, tuple[Tensor, ...]] = {}

    def merge(rewriter: Rewriter, layer: Layer) -> tuple[Tensor, ...] | None:
        if layer.type in ("Debug", "Random", "StandIn") or any(map(graph.is_output, layer.outputs)):
            return None
        infos = tuple(x.info for x in layer.outputs)
        key = (layer.descriptor, *map(_identity, layer.inputs), infos)
        known = seen.setdefault(key, layer.outputs)
        return None if known is layer.outputs else known

    return apply_rules(graph, merge)


def _identity(x: Tensor) -> Hashable:
    """Small constants are known by their values."""
    return x if view_of(x) or x.data is None else (x.info, content_of(x.data))
