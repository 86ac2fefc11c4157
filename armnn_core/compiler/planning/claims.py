"""Gives an operator to the plugin that claims it as a StandIn, even if a parser has a rule."""

from collections.abc import Iterable, Mapping, Sequence

from ...backend.layer_support import may_take_stand_ins
from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import symbols_in
from ...plugins.backend_id import BackendId
from ...plugins.host import StartedBackend
from ..parsing.folding import Alternative
from .queries import Queries

Backends = Mapping[BackendId, StartedBackend]


def with_claimed_stand_ins(
    graph: Subgraph, alternatives: Sequence[Alternative], backends: Backends
) -> Subgraph:
    """Each StandIn that a backend claims takes the place of the layers that give its outputs."""
    takers = [id for id, started in backends.items() if may_take_stand_ins(started.support)]
    replacements: dict[Layer | None, Layer] = {}
    for stand_in, fault in alternatives:
        if not graph.producer(stand_in.output):
            continue
        if _is_claimed(stand_in, takers, backends):
            replacements.update({graph.producer(x): stand_in for x in stand_in.outputs})
        elif fault:
            raise fault
    if not replacements:
        return graph
    return graph.with_layers(dict.fromkeys(replacements.get(x, x) for x in graph.layers))


def _is_claimed(layer: Layer, ids: Iterable[BackendId], backends: Backends) -> bool:
    """At the sizes of the call that the executable is made for."""
    values = {x: x.sample for x in symbols_in(layer) if x.sample is not None}
    return any(Queries(backends, values).ask(id, layer) for id in ids)
