"""One part for several sessions, which reads each weight once.

The subgraph is copied for each session, with symbols of its own, so no session is padded or masked.
The copies of a product then become one product of all their rows. So do the layers after it that
work on rows. Attention, and all else that mixes rows, stays separate.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ... import layers
from ...exceptions import UnsupportedOperatorException
from ...graph.builder import Builder
from ...graph.expressions import Expression, Operation, Symbol, operation
from ...graph.limits import Limits
from ...graph.scope import Scope
from ...graph.sizes import Evaluator, in_order
from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import Substitution
from ...graph.tensor import Tensor
from ...plugins.host import StartedBackend
from ...runtime.executable import Batch, Part
from ...runtime.workloads import Workloads
from .arrangement import Request, Stage
from .parts import StageCompiler
from .rows import PRODUCTS, row_operands


def batch_of(
    part: Part, samples: Sequence[Mapping[Symbol, int]], started: StartedBackend, pool: Workloads
) -> Batch:
    """For as many sessions as there are `samples`, which are their sizes now."""
    graph, scope = part.subgraph.get(), Scope()
    symbols = [
        {x: scope.symbol(x.name, y[x], typical=x.typical, bounds=x.bounds) for x in part.symbols}
        for y in samples
    ]
    merged = None
    if any(layer.type in PRODUCTS and _is_shared(layer) for layer in graph.layers):
        joint = _Merger(graph, [_renaming(x) for x in symbols]).subgraph()
        stage = Stage(joint, Request({part.backend: started}, {}, "fp32", Limits()))
        try:
            values = {x: x.sample for y in symbols for x in y.values()}
            compiled = StageCompiler(stage, scope, pool).compile(values)
            edges = [(x.inputs, x.outputs) for _, x in compiled.arrangement.subgraphs]
            if compiled.holds_for_all_sizes and edges == [(joint.inputs, joint.outputs)]:
                merged = compiled.parts[0]
        except UnsupportedOperatorException:
            pass  # The backend cannot join or split tensors, so the sessions take turns.
    guards: dict[Any, int] = scope.guards if merged else {}
    order = tuple(x for y in symbols for x in y.values())
    return Batch(merged, order, Evaluator(guards), list(guards.values()))


def _is_shared(layer: Layer) -> bool:
    """Whether all sessions give it the same inputs, apart from its rows."""
    operands = row_operands(layer)
    return bool(operands) and all((x in operands) != x.is_constant for x in layer.inputs)


def _renaming(symbols: Mapping[Symbol, Symbol]) -> Substitution:
    known: dict[Any, Any] = dict(symbols)

    def renamed(size: Expression) -> Any:
        for x in in_order([size], known):
            if isinstance(x, Operation):
                operands = (known[y] if isinstance(y, Expression) else y for y in x.operands)
                known[x] = operation(x.function, tuple(operands), x.bounds)
            else:
                known[x] = x.compute(known.__getitem__)
                known[x].bounds = x.bounds
        return known[size]

    return Substitution(renamed)


class _Merger:
    """A tensor of the original exists as one for each session, or as a stack of all their rows."""

    def __init__(self, graph: Subgraph, sessions: Sequence[Substitution]) -> None:
        self._graph, self._sessions, self._builder = graph, sessions, Builder()
        self._separate = {x: self._copies(x) for x in graph.inputs}
        self._stacked: dict[Tensor, Tensor] = {}

    def subgraph(self) -> Subgraph:
        """Its inputs are those of the first session, then of the second; its outputs too."""
        for layer in self._graph.layers:
            is_worth = layer.type in PRODUCTS or any(x in self._stacked for x in layer.inputs)
            (self._add_once if is_worth and _is_shared(layer) else self._add_for_each)(layer)
        inputs, outputs = (
            tuple(x for y in zip(*map(self._each, edge)) for x in y)
            for edge in (self._graph.inputs, self._graph.outputs)
        )
        return Subgraph(tuple(self._builder.layers), inputs, outputs)

    def _add_once(self, layer: Layer) -> None:
        inputs = tuple(self._flat(x) if x.is_constant else self._stack(x) for x in layer.inputs)
        rows = sum(self._row_counts(layer.output))
        for x in layer.outputs:
            self._stacked[x] = Tensor(x.name, x.info.with_shape((rows, x.shape[-1])))
        descriptor = layer.descriptor
        if "axis" in vars(descriptor):
            descriptor = type(descriptor)(**vars(descriptor) | {"axis": 1})
        outputs = tuple(self._stacked[x] for x in layer.outputs)
        self._builder.layers.append(Layer(layer.name, descriptor, inputs, outputs))

    def _add_for_each(self, layer: Layer) -> None:
        inputs = [self._each(x) for x in layer.inputs]
        self._separate.update({x: self._copies(x) for x in layer.outputs})
        for index, renamed in enumerate(self._sessions):
            edges = (tuple(x[index] for x in y) for y in (inputs, map(self._each, layer.outputs)))
            self._builder.layers.append(Layer(layer.name, renamed(layer.descriptor), *edges))

    def _each(self, x: Tensor) -> Sequence[Tensor]:
        if x.is_constant:
            return [x] * len(self._sessions)
        if x not in self._separate:
            splitter = layers.Splitter(tuple(self._row_counts(x)), axis=0)
            pieces = self._builder.add_many(splitter, self._stacked[x], name=x.name)
            self._separate[x] = self._copies(x)
            for piece, copy in zip(pieces, self._separate[x]):
                reshape = Layer(x.name, layers.Reshape(copy.shape), (piece,), (copy,))
                self._builder.layers.append(reshape)
        return self._separate[x]

    def _stack(self, x: Tensor) -> Tensor:
        if x not in self._stacked:
            pieces = []
            for rows, copy in zip(self._row_counts(x), self._each(x)):
                pieces.append(piece := Tensor(x.name, x.info.with_shape((rows, x.shape[-1]))))
                reshape = Layer(x.name, layers.Reshape(piece.shape), (copy,), (piece,))
                self._builder.layers.append(reshape)
            self._stacked[x] = self._builder.add(layers.Merger(axis=0), *pieces, name=x.name)
        return self._stacked[x]

    def _flat(self, constant: Tensor) -> Tensor:
        """A constant that all rows share may have more axes than a stack, all of size 1."""
        shape = constant.shape
        if len(shape) <= 2 or any(size != 1 for size in shape[:-1]) or constant.data is None:
            return constant
        return self._builder.constant(constant.data.ravel(), quantization=constant.quantization)

    def _row_counts(self, x: Tensor) -> list[int]:
        return [math.prod(renamed(x.shape[:-1])) for renamed in self._sessions]

    def _copies(self, x: Tensor) -> list[Tensor]:
        return [Tensor(x.name, renamed(x.info)) for renamed in self._sessions]
