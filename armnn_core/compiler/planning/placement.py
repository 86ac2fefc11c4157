"""Gives each layer to a backend, and keeps the reason for every refusal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from ... import layers
from ...exceptions import UnsupportedOperatorException
from ...graph.subgraph import Layer, Subgraph
from ...layers.descriptor import Composite
from ...plugins.backend_id import BackendId
from ...plugins.host import StartedBackend
from ...runtime.placement import Placement
from .queries import Queries

_NAMES_SHOWN = 3
_BLOCK_QUANTIZED = ("BlockFullyConnected", "BlockGather")  # Their parts have floats.


def place(
    graph: Subgraph,
    queries: Queries,
    hints: Mapping[str, BackendId],
    refusals: Mapping[tuple[Layer, BackendId], str],
    spelled_out: Callable[[Layer], Sequence[Layer] | None],
    *,
    by_cost: bool = False,
) -> dict[Layer, Placement]:
    """Each layer goes to its hint, else to the first backend that accepts it.

    `refusals` are known beforehand: a backend gave them when it saw a whole subgraph. A composite
    gives way to its parts if a backend that declines it takes any of those. With `by_cost`, when
    the user has named no backend, it stays whole for a later backend that has a kernel for it,
    unless the earlier one takes every part and the parts need no larger weights.
    """
    placed: dict[Layer, Placement] = {}
    homeless: dict[tuple[str, str], list[str]] = defaultdict(list)

    def objection(id: BackendId, layer: Layer) -> str | None:
        return refusals.get((layer, id)) or _objection(graph, queries, id, layer)

    def gets_parts(id: BackendId, composite: Layer, parts: Sequence[Layer]) -> bool:
        taken = [not objection(id, part) for part in parts]
        if not by_cost or not any(taken):
            return any(taken)
        if all(taken) and composite.type not in _BLOCK_QUANTIZED:
            return True
        return all(objection(x, composite) for x in accelerators_after(queries.backends, id))

    pending = list(reversed(graph.layers))
    while pending:
        layer = pending.pop()
        declined: dict[BackendId, str] = {}
        hint = [hints[layer.name]] if layer.name in hints else []
        for id in dict.fromkeys([*hint, *queries.backends]):
            if id not in queries.backends:
                declined[id] = "it is hinted, but not among the backends in use"
            elif reason := objection(id, layer):
                declined[id] = reason
                parts = isinstance(layer.descriptor, Composite) and spelled_out(layer)
                if parts and gets_parts(id, layer, parts):
                    pending += reversed(parts)
                    break
            else:
                placed[layer] = Placement(layer.name, layer.type, id, declined, layer)
                break
        else:
            kind = (
                f"operator {layer.descriptor.operator}" if layer.type == "StandIn" else layer.type
            )
            reasons = "; ".join(f"{id}: {reason}" for id, reason in declined.items())
            homeless[kind, reasons].append(layer.name)
    if homeless:
        lines = (f"{kind} at {some(names)} ({why})" for (kind, why), names in homeless.items())
        custom = [x.removeprefix("operator ") for x, _ in homeless if x.startswith("operator ")]
        raise UnsupportedOperatorException(
            "no backend supports " + ", nor ".join(lines), custom_operators=custom
        )
    return placed


def accelerators_after(
    backends: Mapping[BackendId, StartedBackend], id: BackendId
) -> list[BackendId]:
    """The backends behind `id`, but for a last resort such as CpuRef, whose priority is 0."""
    ids = list(backends)
    return [x for x in ids[ids.index(id) + 1 :] if backends[x].priority > 0]


def some(names: list[str]) -> str:
    """The first few of `names`, quoted, for a message."""
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f'"{name}"' for name in names[:_NAMES_SHOWN]) + rest


def _objection(graph: Subgraph, queries: Queries, id: BackendId, layer: Layer) -> str | None:
    if not (answer := queries.ask(id, layer)):
        return answer.reason
    for edge in _edges(graph, layer):
        if not (answer := queries.ask(id, edge)):
            return f"it declines the {edge}: {answer.reason}"
    return None


def _edges(graph: Subgraph, layer: Layer) -> Iterator[Layer]:
    """The Input, Constant and Output layers next to `layer`."""
    for tensor in layer.inputs:
        if tensor.is_constant or (graph.users(tensor) and not graph.producer(tensor)):
            source = layers.Input if not tensor.is_constant else layers.Constant
            yield Layer(tensor.name, source(tensor.info), (), (tensor,))
    for tensor in filter(graph.is_output, layer.outputs):
        yield Layer(tensor.name, layers.Output(), (tensor,), ())
