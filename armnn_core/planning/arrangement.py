"""Which backend runs what in a stage: placement, precision and partition."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from .. import layers
from ..backend import rewrite
from ..graph.limits import Limits
from ..graph.sizes import Values
from ..graph.subgraph import Layer, Subgraph
from ..graph.substitution import symbols_in
from ..graph.tensor import Tensor
from ..plugins.backend_id import BackendId
from ..plugins.host import StartedBackend
from .partition import partition
from .placement import Interview, Placement, place
from .precision import halve_precision

MAX_SHAPES = 16
"""For how many sets of sizes a model keeps what holds for one set only."""

Refusals: TypeAlias = Mapping[tuple[Layer, BackendId], str]


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    backends: Mapping[BackendId, StartedBackend]
    hints: Mapping[str, BackendId]
    precision: str
    limits: Limits


class Stage:
    """Layers that backends run. It has one arrangement, unless some backend's answers vary."""

    def __init__(self, graph: Subgraph, request: Request) -> None:
        self.graph = graph
        self.request = request
        self.spelled_out = cache(rewrite)
        """A composite's parts are the same layers in every arrangement."""
        self.symbols = tuple(symbols_in(graph))
        self._arrangements: deque[Arrangement] = deque(maxlen=MAX_SHAPES)

    def arrange(self, values: Values, refusals: Refusals) -> Arrangement:
        """The arrangement for these sizes, given what backends said of whole subgraphs."""
        interview = Interview(self.request.backends, values if self.symbols else None)
        for known in tuple(self._arrangements):
            if known.refusals == refusals and interview.repeats(known.answers):
                return known
        known = Arrangement(self, interview, refusals, refusals)
        while declined := known.declined_copy():
            known = Arrangement(self, interview, refusals, declined)
        self._arrangements.appendleft(known)
        return known


class Arrangement:
    """A stage as `subgraphs`, (backend id, subgraph) pairs that run in order."""

    def __init__(
        self, stage: Stage, interview: Interview, refusals: Refusals, all_refusals: Refusals
    ) -> None:
        self.refusals = refusals
        self.answers = interview.answers
        """Those that may be different for other sizes."""
        self._interview, self._all_refusals = interview, all_refusals
        self._backends = stage.request.backends
        placed = place(stage.graph, interview, stage.request.hints, all_refusals, stage.spelled_out)
        graph = stage.graph.with_layers(placed)
        self._origins: Mapping[Layer, Layer] = {}
        if stage.request.precision == "fp16":
            graph, placed, self._origins = halve_precision(graph, placed, interview)
        self._graph = graph
        self.subgraphs = tuple(partition(graph, {layer: p.backend for layer, p in placed.items()}))
        self.placement = tuple(self._with_copies(placed))

    def refusal(self, id: BackendId, refused: Iterable[Layer], reason: str) -> Refusals:
        """What keeps these layers of its subgraphs away from backend `id`."""
        return {(self._origins.get(layer, layer), id): reason for layer in refused}

    def declined_copy(self) -> Refusals | None:
        """If a backend declines a MemCopy: refusals that move the layers on either side off it."""
        for copy in self.placement:
            if copy.type == "MemCopy" and not (no := self._interview.ask(copy.backend, copy.layer)):
                tensor, reason = copy.layer.output, f"it declines the {copy.layer}: {no.reason}"
                neighbours = filter(
                    None, (self._graph.producer(tensor), *self._graph.users(tensor))
                )
                return {**self._all_refusals, **self.refusal(copy.backend, neighbours, reason)}
        return None

    def _with_copies(self, placed: Mapping[Layer, Placement]) -> Iterable[Placement]:
        """The layers in order, with a MemCopy on the device's side wherever memory changes."""
        homes: dict[Tensor, BackendId] = {}
        for id, subgraph in self.subgraphs:
            for tensor in subgraph.inputs:
                for side in dict.fromkeys((homes[tensor], id) if tensor in homes else ()):
                    if not self._backends[side].backend.uses_host_memory:
                        name = f"{tensor.name} from {homes[tensor]} to {id}"
                        copy = Layer(name, layers.MemCopy(), (tensor,), (tensor,))
                        yield Placement(name, copy.type, side, {}, copy)
            yield from (placed[layer] for layer in subgraph.layers)
            homes.update(dict.fromkeys(subgraph.outputs, id))
