"""From a Network to subgraphs on backends: passes, placement, precision, partition."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from .. import layers
from ..exceptions import GraphValidationException, InvalidArgumentException
from ..graph.network import Network
from ..graph.signature import Signature
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Array, Tensor
from ..passes import run_passes
from ..passes.debugging import insert_debug_layers
from ..plugins.backend_id import BackendId, BackendName
from ..plugins.device_spec import DeviceSpec, StartedBackend
from .partition import partition
from .placement import Placement, ask, place, some
from .precision import halve_precision


@dataclass(frozen=True)
class _Request:
    """All that placement starts from."""

    signature: Signature
    graph: Subgraph
    backends: Mapping[BackendId, StartedBackend]
    hints: Mapping[str, BackendId]
    precision: str
    refusals: Mapping[tuple[Layer, BackendId], str] = field(default_factory=dict)


class OptimizedNetwork:
    """A network as `subgraphs`, (backend id, subgraph) pairs that run in order."""

    def __init__(self, request: _Request) -> None:
        self._request = request
        graph, backends = request.graph, request.backends
        placed = place(graph, backends, request.hints, request.refusals)
        self._origins: Mapping[Layer, Layer] = {}
        if request.precision == "fp16":
            graph, placed, self._origins = halve_precision(graph, placed, backends)
        self._graph = graph
        self.subgraphs = tuple(partition(graph, {layer: p.backend for layer, p in placed.items()}))
        self.placement = tuple(self._with_copies(placed))

    def _with_copies(self, placed: Mapping[Layer, Placement]) -> Iterable[Placement]:
        """The layers in order, with a MemCopy on the device's side wherever memory changes."""
        homes: dict[Tensor, BackendId] = {}
        for id, subgraph in self.subgraphs:
            for tensor in subgraph.inputs:
                for side in dict.fromkeys((homes[tensor], id) if tensor in homes else ()):
                    if not self._request.backends[side].backend.uses_host_memory:
                        name = f"{tensor.name} from {homes[tensor]} to {id}"
                        copy = Layer(name, layers.MemCopy(), (tensor,), (tensor,))
                        yield Placement(name, copy.type, side, {}, copy)
            yield from (placed[layer] for layer in subgraph.layers)
            homes.update(dict.fromkeys(subgraph.outputs, id))

    def _refused(self, id: BackendId, refused: Iterable[Layer], reason: str) -> OptimizedNetwork:
        """The same network, placed anew with `refused` kept away from backend `id`."""
        added = {(self._origins.get(layer, layer), id): reason for layer in refused}
        return OptimizedNetwork(
            replace(self._request, refusals={**self._request.refusals, **added})
        )

    def _with_copies_accepted(self) -> OptimizedNetwork:
        """Moves the layers on either side of a MemCopy off a backend that declines that copy."""
        network = self
        while declined := network._declined_copy():
            copy, reason = declined
            tensor = copy.layer.output
            neighbours = (network._graph.producer(tensor), *network._graph.users(tensor))
            network = network._refused(copy.backend, filter(None, neighbours), reason)
        return network

    def _declined_copy(self) -> tuple[Placement, str] | None:
        for copy in self.placement:
            if copy.type == "MemCopy":
                answer = ask(self._request.backends[copy.backend], copy.layer)
                if not answer:
                    return copy, f"it declines the {copy.layer}: {answer.reason}"
        return None

    def _for_device(self, device_spec: DeviceSpec) -> OptimizedNetwork:
        """This network for the backends of `device_spec`, which may be another Runtime's."""
        backends = self._request.backends
        if all(device_spec._started.get(id) is started for id, started in backends.items()):
            return self
        request = replace(self._request, backends=device_spec._choose(backends))
        return OptimizedNetwork(request)._with_copies_accepted()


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

    `precision="fp16"` stores float32 tensors as float16 on the backends that can. `hints` send
    layers, by name, to a backend that is then asked first. `debug` is called on each run with the
    name and the values of every layer's outputs; its Debug layers need CpuRef.
    """
    check_precision(precision)
    if not isinstance(network, Network):
        raise InvalidArgumentException(f"optimize takes a Network, not {type(network).__name__}")
    if not network.outputs:
        raise GraphValidationException("the network has no outputs")
    wishes = {name: BackendId(id) for name, id in (hints or {}).items()}
    if unknown := sorted(wishes.keys() - {layer.name for layer in network.layers}):
        raise InvalidArgumentException(f"hints name layers that do not exist: {some(unknown)}")
    chosen = device_spec._choose(backends)

    signature = Signature.of(network)
    graph = Subgraph(tuple(network.layers), signature.sources, signature.results)
    if debug:
        graph = insert_debug_layers(graph, debug)
    graph = run_passes(graph, pinned=[layer for layer in graph.layers if layer.name in wishes])
    request = _Request(signature, graph, chosen, wishes, precision)
    return OptimizedNetwork(request)._with_copies_accepted()


def check_precision(precision: str) -> None:
    if precision not in ("fp32", "fp16"):
        raise InvalidArgumentException(f'precision is {precision!r}; choose "fp32" or "fp16"')
