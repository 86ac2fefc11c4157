"""Cuts a graph at the layers that the core runs, so that backends see only straight lines."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import symbols_in
from ...graph.tensor import Tensor
from ...layers.control import Control, Require
from .arrangement import Stage
from .partition import cut


@dataclass(frozen=True, eq=False)
class CoreLayer:
    """A layer that the core runs, with its bodies cut in turn."""

    layer: Layer
    bodies: tuple[StagedGraph, ...]


@dataclass(frozen=True, eq=False)
class StagedGraph:
    """A network or a body, as pieces in running order. A stage's sizes are known at its start."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    pieces: tuple[Stage | CoreLayer, ...]

    @classmethod
    def of(cls, graph: Subgraph, stage_of: Callable[[Subgraph], Stage]) -> StagedGraph:
        if not any(isinstance(layer.descriptor, Control) for layer in graph.layers):
            return cls(graph.inputs, graph.outputs, (stage_of(graph),) if graph.layers else ())
        pieces: list[Stage | CoreLayer] = []
        for run in _schedule(graph):
            if isinstance(run, Layer):
                bodies = getattr(run.descriptor, "bodies", ())
                pieces.append(CoreLayer(run, tuple(cls.of(body, stage_of) for body in bodies)))
            else:
                pieces.append(stage_of(cut(graph, run)))
        return cls(graph.inputs, graph.outputs, tuple(pieces))

    def stages(self) -> Iterator[Stage]:
        """Those of the bodies too."""
        for piece in self.pieces:
            if isinstance(piece, Stage):
                yield piece
            else:
                for body in piece.bodies:
                    yield from body.stages()


def _schedule(graph: Subgraph) -> Iterator[Layer | list[Layer]]:
    """By turns: the core's layers that are ready, then as many other layers as can follow.

    So a check on sizes is made before any layer that has those sizes.
    """
    position = {layer: index for index, layer in enumerate(graph.layers)}
    binders = {x: layer for layer in graph.layers for x in getattr(layer.descriptor, "binds", ())}
    symbols = {layer: symbols_in(layer) if binders else () for layer in graph.layers}
    shown = {x for layer in graph.layers if layer.type != "Require" for x in symbols[layer]}
    order: TopologicalSorter[Layer] = TopologicalSorter()
    barriers: list[Layer] = []
    for layer in graph.layers:
        sources = [*map(graph.producer, layer.inputs), *map(binders.get, symbols[layer]), *barriers]
        # Later layers may have a size in the place of one from data, that it is required to equal.
        if not shown.issuperset(getattr(layer.descriptor, "binds", ())):
            barriers = [layer]
        order.add(layer, *(x for x in sources if x and x is not layer))
    order.prepare()
    ready = list(order.get_ready())

    def take(own: bool) -> list[Layer]:
        taken = []
        while found := [x for x in ready if isinstance(x.descriptor, Control) == own]:
            order.done(*found)
            taken += found
            ready[:] = [x for x in ready if isinstance(x.descriptor, Control) != own]
            ready.extend(order.get_ready())
        return sorted(taken, key=position.__getitem__)

    while ready:
        for is_check, group in itertools.groupby(take(own=True), lambda x: x.type == "Require"):
            layers = list(group)
            yield from [_merged([x.descriptor for x in layers])] if is_check else layers
        if run := take(own=False):
            yield run


def _merged(checks: list[Require]) -> Layer:
    indicators = tuple(x for check in checks for x in check.indicators)
    problems = tuple(x for check in checks for x in check.problems)
    return Layer("check", Require(indicators, problems), (), ())
