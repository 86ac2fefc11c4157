"""Gives each layer to a backend, and keeps the reason for every refusal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .. import layers
from ..backend import Support
from ..backend.support import has_own_method
from ..exceptions import BackendUnavailableException, UnsupportedOperatorException
from ..graph.sizes import Values
from ..graph.subgraph import Layer, Subgraph
from ..graph.substitution import Substitution
from ..layers.descriptor import Composite
from ..layers.structure import EDGE_TYPES
from ..plugins.backend_id import BackendId
from ..plugins.host import StartedBackend, logger

FAILED = "it has failed"
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Placement:
    """Where a layer runs, and why the backends before that one `declined` it."""

    name: str
    type: str
    backend: BackendId
    declined: Mapping[BackendId, str]
    layer: Layer = field(repr=False, compare=False)


class Interview:
    """Asks backends about layers. Those that take no open sizes are shown the `values`."""

    def __init__(self, backends: Mapping[BackendId, StartedBackend], values: Values | None) -> None:
        self.backends = backends
        self.answers: dict[tuple[BackendId, Layer], Support] = {}
        """Those that hold for these values only."""
        self._plain = None if values is None else Substitution.at(values)

    def ask(self, id: BackendId, layer: Layer) -> Support:
        """A fault in answering is a refusal."""
        started = self.backends[id]
        needed = layer.descriptor.api_version([x.info for x in layer.inputs + layer.outputs])
        if needed > started.version.release:
            return Support.no(
                f"it predates backend API {needed[0]}.{needed[1]}, which this layer needs"
            )
        if layer.type in EDGE_TYPES and not has_own_method(started.support, layer.type):
            return Support.yes()
        if started.takes_open_sizes or not self._plain or (shown := self._plain(layer)) is layer:
            return _answer(id, started, layer)
        if (id, layer) not in self.answers:
            self.answers[id, layer] = _answer(id, started, shown)
        return self.answers[id, layer]

    def repeats(self, answers: Mapping[tuple[BackendId, Layer], Support]) -> bool:
        """Whether the backends say what they said for other values."""
        return all(self.ask(*question) == answer for question, answer in answers.items())


def _answer(id: BackendId, started: StartedBackend, layer: Layer) -> Support:
    try:
        answer = started.support.is_layer_supported(layer)
        return Support.yes() if answer else Support.no(getattr(answer, "reason", "") or "declined")
    except BackendUnavailableException as error:
        return Support.no(unavailable(id, started, error))
    except Exception as error:
        return Support.no(unavailable(id, started, f"its layer support raised {error!r}"))


def unavailable(id: BackendId, started: StartedBackend, error: Exception | str) -> str:
    """The reason for a backend that has turned out to be broken. Its first one is a warning."""
    if not started.failures:
        logger.warning("backend %s has failed, and its layers go to the next: %s", id, error)
    started.failures.add(reason := f"{FAILED}: {error}")
    return reason


def place(
    graph: Subgraph,
    interview: Interview,
    hints: Mapping[str, BackendId],
    refusals: Mapping[tuple[Layer, BackendId], str],
    spelled_out: Callable[[Layer], Sequence[Layer] | None],
) -> dict[Layer, Placement]:
    """Each layer goes to its hint, else to the first backend that accepts it.

    `refusals` are known beforehand: a backend gave them when it saw a whole subgraph. A composite
    gives way to its parts if a backend that declines it takes any of those.
    """
    placed: dict[Layer, Placement] = {}
    homeless: dict[tuple[str, str], list[str]] = defaultdict(list)

    def objection(id: BackendId, layer: Layer) -> str | None:
        return refusals.get((layer, id)) or _objection(graph, interview, id, layer)

    pending = list(reversed(graph.layers))
    while pending:
        layer = pending.pop()
        declined: dict[BackendId, str] = {}
        hint = [hints[layer.name]] if layer.name in hints else []
        for id in dict.fromkeys([*hint, *interview.backends]):
            if id not in interview.backends:
                declined[id] = "it is hinted, but not among the backends in use"
            elif reason := objection(id, layer):
                declined[id] = reason
                parts = isinstance(layer.descriptor, Composite) and spelled_out(layer)
                if parts and not all(objection(id, part) for part in parts):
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
        raise UnsupportedOperatorException("no backend supports " + ", nor ".join(lines))
    return placed


def some(names: list[str]) -> str:
    """The first few of `names`, quoted, for a message."""
    rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f'"{name}"' for name in names[:_NAMES_SHOWN]) + rest


def _objection(graph: Subgraph, interview: Interview, id: BackendId, layer: Layer) -> str | None:
    if not (answer := interview.ask(id, layer)):
        return answer.reason
    for edge in _edges(graph, layer):
        if not (answer := interview.ask(id, edge)):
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
