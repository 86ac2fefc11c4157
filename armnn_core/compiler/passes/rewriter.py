"""The walk that all rewriting passes share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from ...graph.builder import Builder
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, alike
from ...layers import Descriptor
from ...layers.control import Control
from .dead_layers import remove_dead_layers

AnyRule = TypeVar("AnyRule", bound=Callable[..., object])


class Rewriter(Builder):
    """The new graph as it grows. Rules look back through it, and add layers to it."""

    def __init__(self, graph: Subgraph) -> None:
        super().__init__()
        self.graph = graph
        self._producers: dict[Tensor, Layer] = {}
        self._inherited_uses: Counter[Tensor] = Counter()
        self._offered: Layer | None = None

    def producer(self, tensor: Tensor, *layer_types: str) -> Layer | None:
        """The layer that computes `tensor`, if it has one of `layer_types` (or any, for none)."""
        layer = self._producers.get(tensor)
        return layer if layer and (not layer_types or layer.type in layer_types) else None

    def sole_producer(self, tensor: Tensor, *layer_types: str) -> Layer | None:
        """The same, if only one layer needs `tensor`: merging the two then repeats no work."""
        return self.producer(tensor, *layer_types) if self.uses(tensor) == 1 else None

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
        offered = {
            kind: [] if issubclass(kind, Control) else [x for x in rules if _takes(x, kind)]
            for kind in {type(layer.descriptor) for layer in graph.layers}
        }
        if not any(offered.values()):
            return graph
        for layer in graph.layers:
            if moved and not moved.keys().isdisjoint(layer.inputs):
                inputs = tuple([moved.get(x, x) for x in layer.inputs])
                layer = Layer(layer.name, layer.descriptor, inputs, layer.outputs)
            self._name, self._offered = layer.name, layer
            for rule in offered[type(layer.descriptor)]:
                if results := rule(self, layer):
                    self._move(layer, results if isinstance(results, tuple) else (results,), moved)
                    break
            else:
                self._append(layer)
        if not moved:
            return graph
        outputs = tuple(moved.get(x, x) for x in graph.outputs)
        return remove_dead_layers(Subgraph(tuple(self.layers), graph.inputs, outputs))

    def _append(self, layer: Layer) -> tuple[Tensor, ...]:
        for tensor in layer.outputs:
            self._producers[tensor] = layer
        self.layers.append(layer)
        return layer.outputs

    def _move(self, layer: Layer, results: Sequence[Tensor], moved: dict[Tensor, Tensor]) -> None:
        for old, new in zip(layer.outputs, results):
            if new is not old:
                assert alike(old.info, new.info), (layer, old, new)
                self._inherited_uses[new] += self.uses(old)
                moved[old] = new

    def uses(self, x: Tensor) -> int:
        """How many layers read `x`, and one more if it is an output."""
        return len(self.graph.users(x)) + self.graph.is_output(x) + self._inherited_uses[x]


class _PastRoundings(Rewriter):
    def producer(self, tensor: Tensor, *layer_types: str) -> Layer | None:
        assert self._offered
        readers = self.graph.users(self._offered.outputs[0])
        is_rounded = readers and all(x.type == "RoundToBfloat16" for x in readers)
        rounding = super().producer(tensor, "RoundToBfloat16") if is_rounded else None
        return super().producer(rounding.inputs[0] if rounding else tensor, *layer_types)


def pattern_rewriter(graph: Subgraph) -> Rewriter:
    """A pattern whose result is rounded to bfloat16 rounds only once, as one of float16 does."""
    has_roundings = any(layer.type == "RoundToBfloat16" for layer in graph.layers)
    return _PastRoundings(graph) if has_roundings else Rewriter(graph)


Rule: TypeAlias = Callable[[Rewriter, Layer], Tensor | tuple[Tensor, ...] | None]
"""Returns the tensors that stand for the layer's outputs, or None to leave the layer as it is."""


def only_for(*layer_types: str) -> Callable[[AnyRule], AnyRule]:
    """Marks a rule that is offered no other layers. A pass that is offered none costs nothing."""

    def mark(rule: AnyRule) -> AnyRule:
        vars(rule)["layer_types"] = layer_types
        return rule

    return mark


def _takes(rule: Rule, kind: type[Descriptor]) -> bool:
    return kind.__name__ in getattr(rule, "layer_types", [kind.__name__])


def apply_rules(graph: Subgraph, *rules: Rule) -> Subgraph:
    """Offer each layer, in order, to the rules, and drop the layers that this leaves unused."""
    return Rewriter(graph).apply(rules)
