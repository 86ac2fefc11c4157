"""Walks a graph, and hands each node to its rule or expands it as a function."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np

from armnn_core import ParseException, Tensor, TensorInfo, UnsupportedOperatorException, layers
from armnn_core.compiler.parsing import FoldingNetwork, Value, add_claimable, containers

from .call import Call, Rule
from .containers import Item
from .edges import add_output, input_item
from .graph import DeclaredType, Function, Graph, Node, OnnxFile, Reference, Unsupported
from .narrowed import constant_value
from .operators import OPERATORS, random
from .packed import PackingEmitter
from .result_types import TYPE_ATTRIBUTES, as_declared, declared_kind, declared_kinds, typed
from .support import is_claimable

# Folded nodes make no layer, so the walk itself needs a bound too.
_NODES_PER_LAYER = 2
_MAX_REMEMBERED_ELEMENTS = 4096


@dataclass(frozen=True)
class _Scope:
    values: dict[str, Item | None] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Those of the function call that this scope is in."""
    caller: str = ""
    depth: int = 0


class Lowering:
    """`symbols` are the sizes of the inputs' named dimensions."""

    def __init__(self, file: OnnxFile, network: FoldingNetwork, symbols: Mapping[str, int]) -> None:
        self._file = file
        self._symbols = symbols
        self._limits = network.limits
        self._emitter = PackingEmitter(network)
        self._node_count = 0

    def main(self, inputs: Mapping[str, TensorInfo]) -> None:
        """Add all layers and outputs to the network, which has the tensors of `inputs`."""
        graph, tensors = self._file.graph, self._emitter.network.inputs
        values = (self._emitter.wrap(tensors[name]) for name in containers.tensors_in(inputs))
        items = [input_item(info, values) for info in inputs.values()]
        for name, item in zip(graph.outputs, self._graph(graph, items, _Scope())):
            add_output(self._emitter, name, item, declared_kind(graph, name))
        self._emitter.results.clear()  # They refer to the emitter: a cycle would hold all layers.

    def _graph(self, graph: Graph, inputs: Sequence[Item | None], outer: _Scope) -> list[Item]:
        self._limits.check("max_nesting", outer.depth, "the nesting of functions and subgraphs")
        if len(inputs) != len(graph.inputs):
            raise ParseException(f"a subgraph has {len(graph.inputs)} inputs, not {len(inputs)}")
        if self._emitter.has_narrow_values:
            inputs = [as_declared(declared_kind(graph, x), y) for x, y in zip(graph.inputs, inputs)]
        captured = {name: outer.values[name] for name in graph.captured if name in outer.values}
        scope = replace(outer, values=captured | dict(zip(graph.inputs, inputs)))
        scope.values.update(self._constants(graph))
        self._node_count += 1 + len(graph.nodes)
        layer_count = self._node_count // _NODES_PER_LAYER
        self._limits.check("max_layers", layer_count, "the size of the expanded graph")
        for node in graph.nodes:
            results = self._node(_bound(node, scope), graph, scope)
            if not graph.used.keys().isdisjoint(node.outputs[len(results) :]):
                raise ParseException(f"{node} cannot have {len(node.outputs)} outputs")
            if self._emitter.has_narrow_values:
                results = list(map(as_declared, declared_kinds(graph, node), results))
            scope.values.update(zip(node.outputs, results))
            for name in graph.last_reads[node]:  # A folded value's memory goes with it.
                scope.values.pop(name, None)
        outputs = [scope.values.get(name) for name in graph.outputs]
        if missing := [name for name, value in zip(graph.outputs, outputs) if value is None]:
            raise ParseException(f'output "{missing[0]}" is never computed')
        return [value for value in outputs if value is not None]

    def _constants(self, graph: Graph) -> dict[str, Value]:
        values = dict.fromkeys(graph.constants.values())
        for data in values:
            assert not isinstance(data, Unsupported)
            values[data] = constant_value(self._emitter, data)
        return {name: cast(Value, values[data]) for name, data in graph.constants.items()}

    def _node(self, node: Node, graph: Graph, scope: _Scope) -> Sequence[Item | None]:
        try:
            inputs = [scope.values[name] if name else None for name in node.inputs]
        except KeyError as missing:
            problem = f'{node} reads tensor "{missing.args[0]}", which nothing provides'
            raise ParseException(problem) from None
        while inputs and inputs[-1] is None:
            inputs.pop()
        self._emitter.name = node.name
        self._emitter.network.scope.subject = node
        if function := self._file.function_for(node):
            return self._expand(graph.without_unread_outputs(node), function, inputs, scope)
        rule = OPERATORS.get(node.operator)
        if rule and not is_claimable(node, graph):
            return self._apply(graph.without_unread_outputs(node), rule, inputs, scope)
        tensors = [x for x in inputs if x is None or isinstance(x, Value)]
        if len(tensors) < len(inputs):
            raise ParseException(f"{node} takes no sequences, maps or optionals")
        if rule:
            return self._claimable(
                node, graph, tensors, lambda: self._apply(node, rule, inputs, scope)
            )
        return self._stand_in(node, graph, tensors)

    def _apply(
        self, node: Node, rule: Rule, inputs: Sequence[Item | None], scope: _Scope
    ) -> Sequence[Item | None]:
        """The blocks of a network repeat their shape arithmetic and masks, which is done once."""
        key = _key(node, inputs)
        if key and (known := self._emitter.results.get(key)):
            return known
        _check_inputs(node, rule, inputs)

        def lower(body: Graph, values: Sequence[Item]) -> list[Item]:
            try:
                return self._graph(body, values, replace(scope, depth=scope.depth + 1))
            finally:
                self._emitter.name, self._emitter.network.scope.subject = node.name, node

        results = rule(call := Call(node, self._emitter, lower), *inputs)
        if not call.read.issuperset(node.attributes):
            _refuse_unread(call)
        results = [results] if isinstance(results, Item) else results
        if self._emitter.has_narrow_values or not call.read.isdisjoint(TYPE_ATTRIBUTES):
            results = typed(call, inputs, results)
        if key and not any(map(_is_large_constant, results)):
            self._emitter.results[key] = results
        return results

    def _expand(
        self, node: Node, function: Function, inputs: Sequence[Item | None], scope: _Scope
    ) -> Sequence[Item | None]:
        body = function.body
        if len(inputs) > len(body.inputs):
            raise ParseException(f"{node} has {len(inputs)} inputs, not {len(body.inputs)}")
        wanted = {formal: actual for formal, actual in zip(body.outputs, node.outputs) if actual}
        inner = _Scope(
            attributes={**function.defaults, **node.attributes},
            caller=node.name,
            depth=scope.depth + 1,
        )
        padded = [*inputs, *[None] * (len(body.inputs) - len(inputs))]
        results = dict(zip(wanted, self._graph(body.computing(list(wanted)), padded, inner)))
        return [results.get(formal) for formal in body.outputs]

    def _stand_in(
        self, node: Node, graph: Graph, inputs: Sequence[Value | None]
    ) -> Sequence[Item | None]:
        descriptor = self._described(node, graph)
        if any(None in info.shape for info in descriptor.outputs):
            raise UnsupportedOperatorException(
                f"{node} is not supported, and its output shapes are open",
                custom_operators=[node.operator],
            )
        results = iter(self._emitter.add_many(descriptor, *filter(None, inputs)))
        return [next(results) if name else None for name in node.outputs]

    def _claimable(
        self,
        node: Node,
        graph: Graph,
        inputs: Sequence[Value | None],
        apply: Callable[[], Sequence[Item | None]],
    ) -> Sequence[Item | None]:
        def lower() -> list[Tensor]:
            wanted = [y for name, y in zip_longest(node.outputs, apply()) if name]
            if not all(wanted):
                raise ParseException(f"{node} cannot have {len(node.outputs)} outputs")
            return [y.tensor for y in wanted if isinstance(y, Value)]

        network, tensors = self._emitter.network, [x.tensor for x in inputs if x]
        descriptor = self._described(node, graph)
        results = iter(add_claimable(network, descriptor, tensors, lower, name=node.name))
        return [self._emitter.wrap(next(results)) if name else None for name in node.outputs]

    def _described(self, node: Node, graph: Graph) -> layers.StandIn:
        types = [graph.types.get(name) for name in node.outputs if name]
        infos = tuple(x.info(self._symbols) for x in types if isinstance(x, DeclaredType))
        return layers.StandIn(node.operator, infos, dict(node.attributes))


def _refuse_unread(call: Call) -> None:
    """ONNX leaves names that start with two underscores to tools, for their own notes."""
    for name in call.node.attributes:
        if name not in call.read and not name.startswith("__"):
            raise UnsupportedOperatorException(f'{call.node}: attribute "{name}" is not supported')


def _key(node: Node, inputs: Sequence[Item | None]) -> Hashable:
    """The same for nodes that give the same results. None if they must not be remembered."""
    if node.operator in random.RULES or any(map(_is_large_constant, inputs)):
        return None
    attributes: list[Hashable] = []
    for name, value in node.attributes.items():
        if isinstance(value, np.ndarray) and value.size == 1:
            attributes.append((name, value.dtype, repr(value.item())))
        elif isinstance(value, (int, float, str)) or (
            isinstance(value, tuple) and len(value) <= _MAX_REMEMBERED_ELEMENTS
        ):
            attributes.append((name, repr(value)))
        else:
            return None
    identities = [x.identity if isinstance(x, Value) else x for x in inputs]
    return node.operator, node.opset, *map(bool, node.outputs), *attributes, *identities


def _is_large_constant(item: Item | None) -> bool:
    """Such a one must not be kept from being freed."""
    if not isinstance(item, Value):
        return item is not None
    return item.is_constant and item.size > _MAX_REMEMBERED_ELEMENTS


def _bound(node: Node, scope: _Scope) -> Node:
    """A node of a function's body, with the caller's name and attributes."""
    if not scope.caller:
        return node
    attributes = {
        name: scope.attributes[value.name] if isinstance(value, Reference) else value
        for name, value in node.attributes.items()
        if not isinstance(value, Reference) or value.name in scope.attributes
    }
    return replace(node, name=scope.caller, attributes=attributes)


class _Parameter(NamedTuple):
    name: str
    kinds: Any
    is_list: bool


@cache
def _parameters(rule: Rule) -> list[_Parameter]:
    """One without an annotation is a tensor."""
    return [
        _Parameter(
            x.name, Value if x.annotation is x.empty else x.annotation, x.kind == x.VAR_POSITIONAL
        )
        for x in list(inspect.signature(rule, eval_str=True).parameters.values())[1:]
        if x.kind != x.KEYWORD_ONLY
    ]


def _check_inputs(node: Node, rule: Rule, inputs: Sequence[Item | None]) -> None:
    """A rule's signature says which inputs its operator takes, and which may be left out."""
    parameters = _parameters(rule)
    if len(inputs) > len(parameters) and not any(x.is_list for x in parameters):
        raise ParseException(f"{node} has {len(inputs)} inputs, and takes {len(parameters)}")
    for position, (name, kinds, is_list) in enumerate(parameters):
        for x in inputs[position:] if is_list else inputs[position : position + 1] or [None]:
            if not isinstance(x, kinds):
                fault = (
                    "lacks its input" if x is None else "has the wrong kind of value as its input"
                )
                raise ParseException(f'{node} {fault} "{name}"')
