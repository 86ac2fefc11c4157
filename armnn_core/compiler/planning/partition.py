"""Cuts a placed graph into subgraphs of one backend each."""

import heapq
import itertools
from collections.abc import Collection, Container, Mapping, Sequence
from typing import TypeAlias

from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor
from ...plugins.backend_id import BackendId

_Run: TypeAlias = tuple[BackendId, list[Layer]]


def partition(
    graph: Subgraph, backend_of: Mapping[Layer, BackendId], cuts: Container[Layer] = ()
) -> list[tuple[BackendId, Subgraph]]:
    """Subgraphs in an order in which they can run. Each of `cuts` starts one.

    Apart from that, and for two backends, there can be no fewer.
    """
    backends = dict.fromkeys(backend_of[layer] for layer in graph.layers)
    if len(backends) == 1:
        runs = [(next(iter(backends)), list(graph.layers))]
    else:
        runs = min((_schedule(graph, backend_of, first) for first in backends), key=len, default=[])
    subgraphs = []
    for backend, layers in runs:
        starts = [index for index, layer in enumerate(layers) if not index or layer in cuts]
        for start, end in itertools.pairwise([*starts, len(layers)]):
            subgraphs.append((backend, cut(graph, layers[start:end])))
    return subgraphs


def _schedule(
    graph: Subgraph, backend_of: Mapping[Layer, BackendId], first: BackendId
) -> list[_Run]:
    """Stay on one backend for as long as any of its layers is ready."""
    position = {layer: index for index, layer in enumerate(graph.layers)}
    waiting = {layer: len({x for x in layer.inputs if graph.producer(x)}) for layer in graph.layers}
    ready: dict[BackendId, list[int]] = {backend_of[layer]: [] for layer in graph.layers}
    for layer in graph.layers:
        if not waiting[layer]:
            ready[backend_of[layer]].append(position[layer])

    runs: list[_Run] = []
    while any(ready.values()):
        earliest = min((heap[0], backend) for backend, heap in ready.items() if heap)[1]
        backend = first if ready[first] and not runs else earliest
        runs.append((backend, layers := []))
        while ready[backend]:
            layers.append(layer := graph.layers[heapq.heappop(ready[backend])])
            for user in (user for tensor in layer.outputs for user in graph.users(tensor)):
                waiting[user] -= 1
                if not waiting[user]:
                    heapq.heappush(ready[backend_of[user]], position[user])
    return runs


def cut(graph: Subgraph, layers: list[Layer]) -> Subgraph:
    """Some layers of a graph. Its own inputs and outputs keep their order."""
    inside = set(layers)
    read = (x for layer in layers for x in layer.inputs if not x.is_constant)
    inputs = dict.fromkeys(x for x in read if graph.producer(x) not in inside)
    outputs = [
        x
        for layer in layers
        for x in layer.outputs
        if graph.is_output(x) or any(user not in inside for user in graph.users(x))
    ]
    return Subgraph(tuple(layers), _ordered(inputs, graph.inputs), _ordered(outputs, graph.outputs))


def _ordered(tensors: Collection[Tensor], order: Sequence[Tensor]) -> tuple[Tensor, ...]:
    found = set(tensors)
    return tuple(dict.fromkeys([*(x for x in order if x in found), *tensors]))
