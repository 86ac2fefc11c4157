"""Which layers of a subgraph can run as one step."""

from collections.abc import Callable, Sequence

from ..graph.subgraph import Layer, Subgraph
from ..layers import Elementwise

MAX_GROUP_LAYERS = 24


def fuse(
    subgraph: Subgraph, can_join: Callable[[Layer, Sequence[Layer]], bool]
) -> list[list[Layer]]:
    """All layers in groups, in an order in which the groups can run.

    Only a group's first layer may be other than elementwise; the rest are then its epilogue. All
    outputs in a group have one shape, and only the last is needed outside it. Groups grow
    backwards, and `can_join(layer, group)` decides whether `layer` may go in front of `group`.
    """
    groups: list[list[Layer]] = []
    group_of: dict[Layer, list[Layer]] = {}
    for layer in reversed(subgraph.layers):
        group = _only_reader(layer, subgraph, group_of)
        if group is None or not can_join(layer, group):
            groups.append(group := [])
        group.insert(0, layer)
        group_of[layer] = group
    return groups[::-1]


def _only_reader(
    layer: Layer, subgraph: Subgraph, group_of: dict[Layer, list[Layer]]
) -> list[Layer] | None:
    """The elementwise group that alone needs the layer's output, if there is one."""
    if len(layer.outputs) != 1 or subgraph.is_output(layer.output):
        return None
    readers = [group_of[user] for user in subgraph.users(layer.output)]
    if not readers or any(group is not readers[0] for group in readers):
        return None
    first = readers[0][0]
    fits = isinstance(first.descriptor, Elementwise) and first.output.shape == layer.output.shape
    return readers[0] if fits and len(readers[0]) < MAX_GROUP_LAYERS else None
