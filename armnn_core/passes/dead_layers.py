"""Drops the layers that no output needs."""

from ..graph.subgraph import Subgraph


def remove_dead_layers(graph: Subgraph) -> Subgraph:
    needed, live = set(graph.outputs), []
    for layer in reversed(graph.layers):
        if layer.type == "Debug" or not needed.isdisjoint(layer.outputs):
            live.append(layer)
            needed.update(layer.inputs)
    return graph if len(live) == len(graph.layers) else graph.with_layers(reversed(live))
