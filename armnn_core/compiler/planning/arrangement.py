"""Which backend runs what in a stage: placement, precision and partition."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ... import layers
from ...backend import Split, rewrite
from ...exceptions import RuntimeException
from ...graph.limits import Limits
from ...graph.sizes import Values
from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import symbols_in
from ...graph.tensor import Tensor
from ...plugins.backend_id import BackendId
from ...plugins.host import StartedBackend
from ...runtime.compiled_model import MAX_EXECUTABLES
from ...runtime.placement import Placement
from .bfloat16 import allow_bfloat16
from .costs import is_light, plainly_slower
from .partition import partition
from .placement import accelerators_after, place
from .queries import Queries

_MOST_INTERRUPTIONS = 3
_MOST_REPLANNED = 50  # To plan so many layers for another size takes about 10 ms.


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    backends: Mapping[BackendId, StartedBackend]
    hints: Mapping[str, BackendId]
    precision: str
    limits: Limits
    by_cost: bool = False
    """Whether a backend may lose a subgraph that the next would plainly run faster."""


@dataclass(frozen=True)
class Demands:
    """What backends have said of whole subgraphs."""

    refusals: Mapping[tuple[Layer, BackendId], str] = field(default_factory=dict)
    cuts: frozenset[tuple[Layer, BackendId]] = frozenset()


class Stage:
    """Layers that backends run. It has one arrangement, unless some backend's answers vary."""

    def __init__(self, graph: Subgraph, request: Request) -> None:
        self.graph = graph
        self.request = request
        self.symbols = tuple(symbols_in(graph))
        self._parts: dict[Layer, Sequence[Layer] | None] = {}
        self._unasked: list[BackendId] = []
        self._arrangements: deque[tuple[Demands, Arrangement]] = deque(maxlen=MAX_EXECUTABLES)

    def spelled_out(self, composite: Layer) -> Sequence[Layer] | None:
        """Its parts, which are the same layers in every arrangement."""
        if composite not in self._parts:
            self._parts[composite] = rewrite(composite)
        return self._parts[composite]

    def arrange(self, values: Values, demands: Demands | None = None) -> Arrangement:
        """The arrangement for these sizes. `demands` are those that compiling has brought up.

        A backend that takes no open sizes is asked again for each size, which in a language model
        is each token. If nobody named it, and it had little to do the first time, it is left out.
        """
        demands = demands or Demands()
        queries = Queries(self.request.backends, values if self.symbols else None, self._unasked)
        for given, known in tuple(self._arrangements):
            if given == demands and queries.repeats(known.answers.varying):
                return known
        known = Arrangement(self, queries, demands)
        while further := known.further_demands(queries):
            known = Arrangement(self, queries, further)
        is_large = len(self.graph.layers) > _MOST_REPLANNED
        if self.request.by_cost and is_large and not self._arrangements:
            varying = {id for id, *_ in known.answers.varying}
            if idle := [id for id in varying if known.has_little_for(queries, id)]:
                self._unasked += idle
                return self.arrange(values, demands)
        self._arrangements.appendleft((demands, known))
        return known


class Arrangement:
    """A stage as `subgraphs`, (backend id, subgraph) pairs that run in order."""

    def __init__(self, stage: Stage, queries: Queries, demands: Demands) -> None:
        self.answers = queries.answers
        self._demands, self._backends = demands, stage.request.backends
        self._by_cost = stage.request.by_cost
        hints = stage.request.hints
        placed = place(
            stage.graph,
            queries,
            hints,
            demands.refusals,
            stage.spelled_out,
            by_cost=self._by_cost,
        )
        graph = stage.graph.with_layers(placed)
        self._origins: Mapping[Layer, Layer] = {}
        if stage.request.precision == "fp16":
            from .precision import halve_precision

            graph, placed, self._origins = halve_precision(graph, placed, queries)
        else:
            is_asked = stage.request.precision == "bf16"
            graph, placed, self._origins = allow_bfloat16(graph, placed, queries, is_asked=is_asked)
        self._graph = graph
        homes = {layer: placed[layer].backend for layer in graph.layers}
        firsts = {self._origin(layer): layer for layer in reversed(graph.layers)}
        cuts = {firsts[x] for x, id in demands.cuts if x in firsts and homes[firsts[x]] == id}
        self.subgraphs = tuple(partition(graph, homes, cuts))
        self.placement = tuple(self._with_copies(placed))

    def with_split(self, demands: Demands, id: BackendId, split: Split) -> Demands:
        """`demands`, and what backend `id` wants of one of the subgraphs."""
        refusals = {(self._origin(x), id): why or "declined" for x, why in split.declined.items()}
        cuts = demands.cuts | {(self._origin(layer), id) for layer in split.cuts}
        if (more := Demands({**refusals, **demands.refusals}, cuts)) == demands:
            raise RuntimeException(f"backend {id} asks for a Split that changes nothing")
        return more

    def further_demands(self, queries: Queries) -> Demands | None:
        """If a backend declines a copy or some subgraph as it stands, what would mend that."""
        for copy in self.placement:
            if copy.type == "MemCopy" and not (no := queries.ask(copy.backend, copy.layer)):
                tensor, reason = copy.layer.output, f"it declines the {copy.layer}: {no.reason}"
                sides = filter(None, (self._graph.producer(tensor), *self._graph.users(tensor)))
                split = Split(declined=dict.fromkeys(sides, reason))
                return self.with_split(self._demands, copy.backend, split)
        demands = self._demands
        for id, subgraph in self.subgraphs:
            if (split := queries.choose(id, subgraph, self._graph)) != Split():
                demands = self.with_split(demands, id, split)
        for id, subgraph in self.subgraphs if self._by_cost and demands is self._demands else ():
            if why := self._not_worth(queries, id, subgraph):
                split = Split(declined=dict.fromkeys(subgraph.layers, why))
                demands = self.with_split(demands, id, split)
        for id in self._backends if self._by_cost and demands is self._demands else ():
            if handed_on := self._interruptions(queries, id):
                demands = self.with_split(demands, id, handed_on)
                break
        return None if demands is self._demands else demands

    def _interruptions(self, queries: Queries, id: BackendId) -> Split | None:
        """The light subgraphs of a backend of unknown speed, if it has many.

        One that takes only additions would cut a ResNet in 33 pieces, and each cut costs more than
        the addition does where it is fused with its convolution. So however fast the backend is,
        such layers go to an accelerator behind it.
        """
        light = [x for home, x in self.subgraphs if home == id and is_light(x)]
        if len(light) <= _MOST_INTERRUPTIONS or self._backends[id].rates:
            return None
        declined = [x for y in light if self._has_heir(queries, id, y) for x in y.layers]
        why = f"it would cut the model in {len(light)} places for little work; name it to use it"
        return Split(declined=dict.fromkeys(declined, why)) if declined else None

    def has_little_for(self, queries: Queries, id: BackendId) -> bool:
        """Whether a backend has only light subgraphs, which an accelerator behind it would take."""
        own = (x for home, x in self.subgraphs if home == id)
        return all(is_light(x) and self._has_heir(queries, id, x) for x in own)

    def _has_heir(self, queries: Queries, id: BackendId, subgraph: Subgraph) -> bool:
        return any(
            all(queries.ask(heir, self._origin(layer)) for layer in subgraph.layers)
            for heir in accelerators_after(self._backends, id)
        )

    def _not_worth(self, queries: Queries, id: BackendId, subgraph: Subgraph) -> str | None:
        """Why the next backend should have a device's subgraph, if it should."""
        ids = list(self._backends)
        if self._backends[id].backend.uses_host_memory or id == ids[-1]:
            return None
        heir = ids[ids.index(id) + 1]
        own, other = self._backends[id].rates, self._backends[heir].rates
        if not (own and other and plainly_slower(subgraph, own, other)):
            return None
        if not all(queries.ask(heir, self._origin(layer)) for layer in subgraph.layers):
            return None
        return f"its launches and transfers would cost more than it saves over {heir}"

    def _origin(self, layer: Layer) -> Layer:
        """The layer that a version in 16 bits, or one of its conversions, stands for."""
        return self._origins.get(layer, layer)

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
