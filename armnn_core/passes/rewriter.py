"""The walk that all rewriting passes share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from ..graph.builder import Builder
from ..graph.subgraph import Layer, Subgraph
from ..graph.tensor import Tensor, alike
from ..layers import Descriptor
from ..layers.control import Control
from .dead_layers import remove_dead_layers


class Rewriter(Builder):
    """The new graph as it grows. Rules look back through it, and add layers to it."""

    def __init__(self, graph: Subgraph) -> None:
        super().__init__()
        self.graph = graph
        self._producers: dict[Tensor, Layer] = {}
        self._uses: Counter[Tensor] = Counter()

    def producer(self, tensor: Tensor, *layer_types: str) -> Layer | None:
        """The layer that computes `tensor`, if it has one of `layer_types` (or any, for none)."""
        layer = self._producers.get(tensor)
        return layer if layer and (not layer_types or layer.type in layer_types) else None

    def sole_producer(self, tensor: Tensor, *layer_types: str) -> Layer | None:
        """The same, if only one layer needs `tensor`: merging the two then repeats no work."""
        return self.producer(tensor, *layer_types) if self._uses[tensor] == 1 else None

    def add_like(
        self, layer: Layer, descriptor: Descriptor, *inputs: Tensor, name: str = ""
    ) -> Tensor:
        """Add a layer whose output has the dtype and quantization of that of `layer`."""
        dtype, quantization = layer.output.dtype, layer.output.quantization
        return self.add(descriptor, *inputs, name=name, dtype=dtype, quantization=quantization)

    def keep(self, layer: Layer) -> tuple[Tensor, ...]:
        """Add a layer as it is."""
        return self._append(layer)

    def apply(self, rules: Sequence[Rule]) -> Subgraph:
        moved: dict[Tensor, Tensor] = {}
        graph = self.graph
        for layer in graph.layers:
            if not moved.keys().isdisjoint(layer.inputs):
                layer = replace(layer, inputs=tuple([moved.get(x, x) for x in layer.inputs]))
            self._name = layer.name
            offered = () if isinstance(layer.descriptor, Control) else rules
            results = next(filter(None, (rule(self, layer) for rule in offered)), None)
            results = results or self._append(layer)
            for old, new in zip(
                layer.outputs, results if isinstance(results, tuple) else [results]
            ):
                assert alike(old.info, new.info), (layer, old, new)
                self._uses[new] += len(graph.users(old)) + graph.is_output(old)
                if new is not old:
                    moved[old] = new
        if not moved:
            return graph
        outputs = tuple(moved.get(x, x) for x in graph.outputs)
        return remove_dead_layers(Subgraph(tuple(self.layers), graph.inputs, outputs))

    def _append(self, layer: Layer) -> tuple[Tensor, ...]:
        self._producers.update(dict.fromkeys(layer.outputs, layer))
        return super()._append(layer)


Rule: TypeAlias = Callable[[Rewriter, Layer], Tensor | tuple[Tensor, ...] | None]
"""Returns the tensors that stand for the layer's outputs, or None to leave the layer as it is."""


def apply_rules(graph: Subgraph, *rules: Rule) -> Subgraph:
    """Offer each layer, in order, to the rules, and drop the layers that this leaves unused."""
    return Rewriter(graph).apply(rules)
