"""From a Network to subgraphs on backends: passes, then the arrangement of each stage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...exceptions import GraphValidationException, InvalidArgumentException
from ...graph.network import Network
from ...graph.scope import Scope
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array
from ...plugins.backend_id import BackendId, BackendName
from ...plugins.device_spec import DeviceSpec
from ...plugins.host import Host, host_of
from ...plugins.options import check_precision, hinted
from ...runtime.placement import Placement
from ..parsing.folding import FoldingNetwork
from ..passes import run_passes
from .arrangement import Arrangement, Request, Stage
from .claims import with_claimed_stand_ins
from .feedback import with_feedback
from .placement import some
from .rows import with_last_positions
from .signature import Signature, graph_of
from .stages import StagedGraph


class OptimizedNetwork(ABC):
    """A network that has been simplified and placed."""

    @property
    @abstractmethod
    def subgraphs(self) -> tuple[tuple[BackendId, Subgraph], ...]:
        """(backend id, subgraph) pairs, in the order in which they run."""

    @property
    @abstractmethod
    def placement(self) -> tuple[Placement, ...]:
        """Each layer that computes or copies."""


class StagedNetwork(OptimizedNetwork):
    """A simplified graph in stages. Nothing of it has been compiled."""

    def __init__(self, signature: Signature, graph: Subgraph, request: Request) -> None:
        self.signature = signature
        self.request = request
        self.graph = StagedGraph.of(graph, lambda part: Stage(part, request))
        self._whole = graph

    @classmethod
    def of(
        cls,
        network: Network,
        request: Request,
        debug: Callable[[str, Array], object] | None,
        state: Mapping[str, str],
        last_position: Sequence[str] = (),
    ) -> StagedNetwork:
        if not network.outputs:
            raise GraphValidationException("the network has no outputs")
        signature, graph = Signature.of(network), graph_of(network)
        if unknown := sorted(request.hints.keys() - set(_names(graph) if request.hints else ())):
            raise InvalidArgumentException(f"hints name layers that do not exist: {some(unknown)}")
        graph = _simplified(graph, network, request, debug)
        if state:
            signature, graph = with_feedback(signature, graph, state)
        if last_position:
            signature, graph = with_last_positions(signature, graph, last_position)
        return cls(signature, graph, request)

    def on(self, host: Host) -> StagedNetwork:
        """This network for the backends of `host`, which may be another Runtime's."""
        backends = host.choose(self.request.backends)
        if backends == self.request.backends:
            return self
        return StagedNetwork(self.signature, self._whole, replace(self.request, backends=backends))

    def arrangements(self) -> list[Arrangement]:
        return [stage.arrange({}) for stage in self.graph.stages()]

    @property
    def subgraphs(self) -> tuple[tuple[BackendId, Subgraph], ...]:
        return tuple(part for x in self.arrangements() for part in x.subgraphs)

    @property
    def placement(self) -> tuple[Placement, ...]:
        return tuple(place for x in self.arrangements() for place in x.placement)


def optimize(
    network: Network,
    backends: BackendName | Iterable[BackendName] | None,
    device_spec: DeviceSpec,
    *,
    precision: str = "fp32",
    hints: Mapping[str, BackendName] | None = None,
    debug: Callable[[str, Array], object] | None = None,
) -> OptimizedNetwork:
    """Simplify `network` and place it on `backends`, by preference. None means all, by priority.

    `precision="fp16"` stores float32 tensors as float16 on the backends that can, and "bf16"
    lets them multiply in bfloat16. `hints` send
    layers, by name, to a backend that is then asked first. `debug` is called on each run with the
    name and the values of every layer's outputs; its Debug layers need CpuRef.
    """
    check_precision(precision)
    if not isinstance(network, Network):
        raise InvalidArgumentException(f"optimize takes a Network, not {type(network).__name__}")
    chosen = host_of(device_spec).choose(backends)
    by_cost = backends is None and not hints
    request = Request(chosen, hinted(hints), precision, network.limits, by_cost)
    staged = StagedNetwork.of(network, request, debug, {})
    staged.arrangements()  # It raises if no backend takes some layer.
    return staged


def _simplified(
    graph: Subgraph,
    network: Network,
    request: Request,
    debug: Callable[[str, Array], object] | None,
) -> Subgraph:
    def nested(body: Subgraph) -> Subgraph:
        """A body has its own checks, which need not hold for the sizes of this call."""
        with getattr(network, "scope", Scope()).conditionally():
            return _simplified(body, network, request, debug)

    alternatives = network.alternatives if isinstance(network, FoldingNetwork) else ()
    graph = with_claimed_stand_ins(graph, alternatives, request.backends)
    graph = graph.with_layers(_with_bodies(layer, nested) for layer in graph.layers)
    if debug:
        from ..passes.debugging import insert_debug_layers

        graph = insert_debug_layers(graph, debug)
    return run_passes(graph, [x for x in graph.layers if x.name in request.hints])


def _names(graph: Subgraph) -> Iterator[str]:
    for layer in graph.layers:
        yield layer.name
        for body in getattr(layer.descriptor, "bodies", ()):
            yield from _names(body)


def _with_bodies(layer: Layer, change: Callable[[Subgraph], Subgraph]) -> Layer:
    if not (bodies := getattr(layer.descriptor, "bodies", ())):
        return layer
    return replace(layer, descriptor=replace(layer.descriptor, bodies=tuple(map(change, bodies))))
