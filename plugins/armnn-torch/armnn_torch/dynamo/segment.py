"""A run of operators that we have, as a model that PyTorch calls."""

import logging
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

import armnn_core as armnn
from armnn_core.compiler.parsing import ParseOptions

from ..call import Refusal
from ..graph import Node, names_in
from ..source import TorchSource
from .conversion import IS_WEIGHT, graph_of
from .ports import Ports
from .weights import Weights

log = logging.getLogger("armnn.torch")

# A weight that is new in this many calls in a row is passed like any other input from then on.
_MAX_CHANGES = 3


@dataclass
class _Loaded:
    weights: Weights
    model: armnn.Model
    ports: Ports
    watchers: list[weakref.ref[torch.Tensor]]
    """They drop this record when one of its weights is deleted."""


class Segment:
    """Dynamo uses one graph for all modules of one structure, so there is a model for each.

    `without` gives a replacement for this segment, in which PyTorch runs the nodes that it names.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        options: Mapping[str, Any],
        without: Callable[[Mapping[str, str]], fx.GraphModule],
    ) -> None:
        self._module, self._options, self._without = module, options, without
        self._graph = graph_of(module.graph)
        self._inputs = list(module.graph.find_nodes(op="placeholder"))
        self._fixed = [i for i, node in enumerate(self._inputs) if node.meta[IS_WEIGHT]]
        """The positions of the arguments that are compiled in."""
        self._models: dict[tuple[int, ...], _Loaded] = {}
        self._changes: Counter[int] = Counter()
        self._replacement: Callable[..., Sequence[Any]] | None = None
        self._lock = threading.Lock()

    def run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        if self._replacement:
            return self._replacement(*arguments)
        try:
            loaded = self._current(arguments) or self._refreshed(arguments)
            return self._results(loaded, arguments)
        except Refusal as refusal:
            self._replacement = self._without(self._refused_like(refusal)).forward
            self._models.clear()
        except (armnn.LayerValidationException, armnn.GraphValidationException) as error:
            log.warning("PyTorch runs this graph, because %s", error)
            self._replacement = self._module.forward
        return self._replacement(*arguments)

    def _current(self, arguments: Sequence[Any]) -> _Loaded | None:
        tensors = [arguments[position] for position in self._fixed]
        loaded = self._models.get(tuple(map(id, tensors)))
        if not (loaded and loaded.weights.are_surely_current(tensors)):
            return None
        self._changes.clear()
        return loaded

    def _results(self, loaded: _Loaded, arguments: Sequence[Any]) -> Sequence[Any]:
        try:
            return loaded.ports.results(loaded.model.run(*loaded.ports.arrays(arguments)))
        except armnn.UnsupportedOperatorException:
            raise
        except armnn.InvalidArgumentException as error:
            # Such as an index out of range, for which callers expect PyTorch's own exception.
            results = self._module.forward(*arguments)
            log.warning("PyTorch ran this call, because %s", error)
            return results

    def _refreshed(self, arguments: Sequence[Any]) -> _Loaded:
        with self._lock:
            tensors = [arguments[position] for position in self._fixed]
            weights, old = Weights(tensors), self._models.get(tuple(map(id, tensors)))
            if old:
                pairs = zip(self._fixed, old.weights.constants, weights.constants)
                if not (changed := [position for position, a, b in pairs if a is not b]):
                    old.weights = weights
                    return old
                self._changes.update(changed)
            if restless := {x for x, count in self._changes.items() if count >= _MAX_CHANGES}:
                self._fixed = [position for position in self._fixed if position not in restless]
                self._models.clear()
                self._changes.clear()
                tensors = [arguments[position] for position in self._fixed]
                weights = Weights(tensors)
            return self._load(tensors, weights)

    def _load(self, tensors: Sequence[torch.Tensor], weights: Weights) -> _Loaded:
        key, models, changes = tuple(map(id, tensors)), self._models, self._changes
        models.pop(key, None)
        ports = Ports(self._graph, self._inputs, dict(zip(self._fixed, weights.constants)))
        options = dict(self._options)
        limits = options.pop("limits", None) or armnn.Limits()
        model = armnn.load(TorchSource(ports.program, ParseOptions(limits=limits)), **options)
        fixed = self._fixed

        def forget(_: object) -> None:
            if dropped := models.pop(key, None):
                changes.update(i for i, x in zip(fixed, dropped.watchers) if x() is None)

        models[key] = _Loaded(weights, model, ports, [weakref.ref(x, forget) for x in tensors])
        return models[key]

    def _refused_like(self, refusal: Refusal) -> dict[str, str]:
        """The blocks of a model repeat an operator's form, and each refusal costs a new start."""

        def form(node: Node) -> object:
            return node.operator, [x for x in node.arguments.values() if not any(names_in(x))]

        nodes = {node.name: node for node in self._graph.nodes}
        alike = [name for name, node in nodes.items() if form(node) == form(nodes[refusal.node])]
        return dict.fromkeys(alike, str(refusal))
