"""Drops the layers that no output needs."""

from ...graph.subgraph import Layer, Subgraph


def _has_effects(layer: Layer) -> bool:
    """Whether it calls back, checks, or binds sizes that other layers may have."""
    return layer.type in ("Debug", "Require") or bool(getattr(layer.descriptor, "binds", ()))


def remove_dead_layers(graph: Subgraph) -> Subgraph:
    needed, live = set(graph.outputs), []
    for layer in reversed(graph.layers):
        if not needed.isdisjoint(layer.outputs) or _has_effects(layer):
            live.append(layer)
            needed.update(layer.inputs)
    return graph if len(live) == len(graph.layers) else graph.with_layers(reversed(live))
