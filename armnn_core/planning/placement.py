"""Gives each layer to a backend, and keeps the reason for every refusal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .. import layers
from ..backend import Support
from ..exceptions import InvalidArgumentException
from ..graph.subgraph import Layer, Subgraph
from ..layers.structure import EDGE_TYPES
from ..plugins.backend_id import BackendId
from ..plugins.device_spec import StartedBackend

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Placement:
    """Where a layer runs, and why the backends before that one `declined` it."""

    name: str
    type: str
    backend: BackendId
    declined: Mapping[BackendId, str]
    layer: Layer = field(repr=False, compare=False)


def ask(started: StartedBackend, layer: Layer) -> Support:
    """A backend's answer about a layer. A fault in answering is a refusal."""
    tensors = [tensor.info for tensor in layer.inputs + layer.outputs]
    needed = layer.descriptor.api_version(tensors)
    if needed > started.version.release:
        return Support.no(
            f"it predates backend API {needed[0]}.{needed[1]}, which this layer needs"
        )
    try:
        if layer.type in EDGE_TYPES and not started.support._wants_to_be_asked(layer.type):
            return Support.yes()
        answer = started.support.is_layer_supported(layer)
        return Support.yes() if answer else Support.no(getattr(answer, "reason", "") or "declined")
    except Exception as error:
        return Support.no(f"its layer support raised {error!r}")


def place(
    graph: Subgraph,
    backends: Mapping[BackendId, StartedBackend],
    hints: Mapping[str, BackendId],
    refusals: Mapping[tuple[Layer, BackendId], str],
) -> dict[Layer, Placement]:
    """Each layer goes to its hint, else to the first of `backends` that accepts it.

    `refusals` are known beforehand: a backend gave them when it saw a whole subgraph.
    """
    placed: dict[Layer, Placement] = {}
    homeless: dict[tuple[str, str], list[str]] = defaultdict(list)
    for layer in graph.layers:
        declined: dict[BackendId, str] = {}
        hint = [hints[layer.name]] if layer.name in hints else []
        for id in dict.fromkeys([*hint, *backends]):
            if id not in backends:
                declined[id] = "it is hinted, but not among the backends in use"
            elif reason := refusals.get((layer, id)) or _objection(graph, backends[id], layer):
                declined[id] = reason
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
        raise InvalidArgumentException("no backend supports " + ", nor ".join(lines))
    return placed


def some(names: list[str]) -> str:
    """The first few of `names`, quoted, for a message."""
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f'"{name}"' for name in names[:_NAMES_SHOWN]) + rest


def _objection(graph: Subgraph, started: StartedBackend, layer: Layer) -> str | None:
    if not (answer := ask(started, layer)):
        return answer.reason
    for edge in _edges(graph, layer):
        if not (answer := ask(started, edge)):
            return f"it declines the {edge}: {answer.reason}"
    return None


def _edges(graph: Subgraph, layer: Layer) -> Iterator[Layer]:
    """The Input, Constant and Output layers next to `layer`."""
    for tensor in layer.inputs:
        if graph.producer(tensor) is None:
            source = layers.Input if tensor.data is None else layers.Constant
            yield Layer(tensor.name, source(tensor.info), (), (tensor,))
    for tensor in filter(graph.is_output, layer.outputs):
        yield Layer(tensor.name, layers.Output(), (tensor,), ())
