"""Rare layers in terms of common ones, for backends that have no kernel for them."""

from ...graph.subgraph import Layer


def rewrite(layer: Layer) -> list[Layer] | None:
    """Simpler layers that write the same output tensors under the same name, or None.

    The result may hold layers that can be rewritten in turn.
    """
    from .rules import apply_rule

    return apply_rule(layer)
