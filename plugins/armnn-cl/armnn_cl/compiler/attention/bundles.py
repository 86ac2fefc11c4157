"""One launch for all that happens to an Attention's heads before it, and to its cache."""

from collections.abc import Iterator, Sequence
from functools import partial

from armnn_core import Tensor, layers
from armnn_core.backend import Layer, Subgraph

from ..builder import Bundle, Cache, Group, PlanBuilder
from ..traits import Traits
from . import attend
from .heads import Move, moving

_SWAP = layers.Permute((0, 2, 1, 3))


def bundles(graph: Subgraph, groups: Sequence[Group], traits: Traits) -> Iterator[Bundle]:
    alone = {group[0] for group in groups if len(group) == 1}
    for layer in graph.layers:
        if layer.type == "Attention":
            yield _bundle(graph, layer, alone)


def _bundle(graph: Subgraph, attention: Layer, alone: set[Layer]) -> Bundle:
    """The layers that it takes in are removed from ``alone``."""
    descriptor = attention.descriptor
    pasts = attention.inputs[3:5] if _owns_cache(graph, attention) else (None, None)
    taken: list[Layer] = []
    moves: list[Move] = []
    for x, past in zip(attention.inputs, (None, *pasts)):
        ways = [way for user in graph.users(x) if (way := _way_out(graph, user, alone))]
        rotary = graph.producer(x)
        if not (
            rotary
            and rotary in alone
            and rotary.type == "RotaryEmbedding"
            and attention.inputs.count(x) == 1
            and len(graph.users(x)) == 1 + len(ways)
        ):
            rotary = None
        if rotary:
            taken.append(rotary)
            moves.append(Move(x, x, rotary))
        if past:
            moves.append(Move(x, past, rotary, swaps=not descriptor.heads_first, appends=True))
        for way in ways:
            taken += way
            swaps = sum(step.descriptor == _SWAP for step in way) % 2 == 1
            moves.append(Move(x, way[-1].output, rotary, swaps))
        alone.difference_update(taken)
    return Bundle((*taken, attention), attention, partial(_lower, attention, moves))


def _lower(attention: Layer, moves: list[Move], plan: PlanBuilder) -> None:
    descriptor = attention.descriptor
    for x in moves:
        if x.appends:
            after = descriptor.past + x.source.shape[2 if descriptor.heads_first else 1]
            plan.caches[plan.buffer(x.target).storage] = Cache(descriptor.past, after)
    attend.lower(plan, attention, moving(plan, moves, attention) if moves else None)


def _owns_cache(graph: Subgraph, attention: Layer) -> bool:
    def is_own(x: Tensor) -> bool:
        return x in graph.inputs and attention.inputs.count(x) == 1 and bool(graph.sole_user(x))

    return attention.descriptor.past_is_state and all(map(is_own, attention.inputs[3:5]))


def _way_out(graph: Subgraph, layer: Layer | None, alone: set[Layer]) -> list[Layer]:
    """The layers from this one to an output that none reads, if they only swap heads and widen."""
    way = []
    while layer and layer in alone:
        if layer.descriptor != _SWAP and layer.type != "ConvertFp16ToFp32":
            break
        way.append(layer)
        if not graph.users(layer.output):
            return way
        layer = graph.sole_user(layer.output)
    return []
