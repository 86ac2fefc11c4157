"""Walks a graph, and hands each node to its rule."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from armnn_core import ParseException, TensorInfo, UnsupportedOperatorException, layers
from armnn_core.compiler.parsing import Emitter, FoldingNetwork, Value, is_open

from .aliasing import Operator, Variable, View, is_view, written_inputs
from .call import Call, Refusal, Rule, apply_rule, misfit
from .element_types import working_dtype
from .graph import Graph, Name, Node, names_in
from .operators import INVERSES, RULES
from .size_formulas import Formula, value_of


def rule_for(node: Node) -> Rule | None:
    """That of the overload, else the one for all overloads. `add_` uses that of `add`."""
    name, overload, _ = Operator.of(node)
    names = f"{name}.{overload}", name
    return next((RULES[x] for x in names if x in RULES), None)


def lack(node: Node) -> str | None:
    """The operator, if no rule takes this node."""
    if not (rule := rule_for(node)):
        return node.operator
    return (problem := misfit(rule, node)) and f"{node.operator} {problem}"


def lacking_operators(graph: Graph) -> tuple[str, ...]:
    return tuple(sorted({x for _, node in graph.all_nodes() if (x := lack(node))}))


class Lowering:
    """`symbols` are the sizes that the inputs give to the symbols in the graph's types."""

    def __init__(self, main: Graph, emitter: Emitter, symbols: Mapping[str, int]) -> None:
        self._main = main
        self._network = cast(FoldingNetwork, emitter.network)
        self._symbols = symbols
        self._emitter = emitter

    def run(self, inputs: Mapping[str, Value], wanted: Sequence[Any]) -> list[Any]:
        """The values that `wanted` have at the end of the main graph."""
        return self._graph(self._main, inputs, wanted)

    def _graph(self, graph: Graph, inputs: Mapping[str, Any], wanted: Sequence[Any]) -> list[Any]:
        variables = {name: Variable(value) for name, value in inputs.items()}
        last_reads = {
            name: node for node in graph.nodes for name in names_in([*node.arguments.values()])
        }
        kept = set(names_in(wanted))
        used = frozenset(last_reads.keys() | kept)
        for node in graph.nodes:
            self._emitter.name, self._network.scope.subject = node.name, node
            call = Call(node, self._emitter, graph.types, used, partial(self._body, node))
            try:
                variables.update(zip(node.outputs, self._node(call, variables)))
            except Refusal as refusal:
                refusal.node = node.name
                raise
            for name in names_in([*node.arguments.values()]):
                if last_reads[name] is node and name not in kept:  # A folded value's memory goes.
                    variables.pop(name, None)
        return _read(list(wanted), variables)

    def _body(self, owner: Node, graph: Graph, inputs: Sequence[Any]) -> list[Any]:
        if len(inputs) != len(graph.inputs):
            raise ParseException(f"{owner} does not fit the inputs of its subgraph")
        if written_inputs(graph):
            raise Refusal(f"{owner}: subgraphs that change their inputs are not supported")
        try:
            return self._graph(graph, dict(zip(graph.inputs, inputs)), graph.outputs)
        finally:
            self._emitter.name, self._network.scope.subject = owner.name, owner

    def _node(self, call: Call, variables: Mapping[str, Variable]) -> list[Variable]:
        node = call.node
        arguments = {name: _read(x, variables) for name, x in node.arguments.items()}
        results = self._results(call, arguments)
        if is_view(node, call.types):
            parent = variables[node.arguments["x"].text]
            views = (self._view(call, arguments, position) for position in range(len(results)))
            return [Variable(y, (parent, view)) for y, view in zip(results, views)]
        if Operator.of(node).in_place:
            target = variables[node.arguments["x"].text]
            target.write(results[0].reshape(*target.read().shape))
            return [target]
        return [Variable(y) for y in results]

    def _view(self, call: Call, arguments: dict[str, Any], position: int) -> View:
        others = {name: x for name, x in arguments.items() if name != "x"}

        def read(x: Value) -> Value:
            return self._applied(call, others | {"x": x})[position]

        def write(x: Value, new: Value) -> Value:
            if inverse := INVERSES.get(Operator.of(call.node).name):
                return apply_rule(inverse, call, others | {"x": x, "src": new})
            # The view of each element's own number tells where the new values go.
            places = read(call.positions(x.size).reshape(*x.shape)).flatten()
            flat = x.flatten().apply(layers.ScatterElements(), places, new.flatten())
            return flat.reshape(*x.shape)

        return View(read, write)

    def _results(self, call: Call, arguments: dict[str, Any]) -> list[Any]:
        node = call.node
        results = self._stand_in(call, arguments) if lack(node) else self._applied(call, arguments)
        if any(name in call.used for name in node.outputs[len(results) :]):
            raise ParseException(f"{node} cannot have {len(node.outputs)} results")
        return [_as_declared(call, name, y) for name, y in zip(node.outputs, results)]

    def _applied(self, call: Call, arguments: dict[str, Any]) -> list[Any]:
        rule, x = rule_for(call.node), arguments.get("x")
        assert rule
        # PyTorch lets a scalar have the axis 0, as in `x.sum(0)`.
        lifted = isinstance(x, Value) and not x.rank and "dim" in arguments
        if lifted := lifted and not call.result.shape:
            arguments = {
                name: y.reshape(1) if isinstance(y, Value) and not y.rank else y
                for name, y in arguments.items()
            }
        results = apply_rule(rule, call, arguments)
        results = list(results) if isinstance(results, list | tuple) else [results]
        return [y and y.reshape() for y in results] if lifted else results

    def _stand_in(self, call: Call, arguments: dict[str, Any]) -> list[Any]:
        """A backend may claim it. But a node whose results go unused is there for its effects."""
        node, inputs, attributes, infos = call.node, [], {}, []
        for name, argument in arguments.items():
            items = argument if isinstance(argument, list) else [argument]
            tensors = [
                call.operand(x, np.int64) if is_open(x) else x
                for x in items
                if isinstance(x, Value) or is_open(x)
            ]
            inputs += tensors
            attributes.update({} if tensors else {name: argument})
        for declared in map(call.types.get, node.outputs):
            formulas = [x for x in getattr(declared, "shape", ()) if isinstance(x, Formula)]
            if declared and all(x.is_known and x.symbols <= self._symbols.keys() for x in formulas):
                shape = [value_of(size, self._symbols) for size in declared.shape]
                infos.append(TensorInfo(shape, working_dtype(declared.dtype)))
        is_used = Operator.of(node).in_place or call.used.intersection(node.outputs)
        has_graphs = any(isinstance(x, Graph) for x in arguments.values())
        if len(infos) < len(node.outputs) or not is_used or has_graphs:
            operators = ", ".join(lacking_operators(self._main))
            raise UnsupportedOperatorException(f"no backend supports the operators {operators}")
        descriptor = layers.StandIn(lack(node) or "", tuple(infos), attributes)
        return list(self._emitter.add_many(descriptor, *inputs))


def _read(argument: Any, variables: Mapping[str, Variable]) -> Any:
    if isinstance(argument, list):
        return [_read(item, variables) for item in argument]
    if not isinstance(argument, Name):
        return argument
    if argument.text not in variables:
        raise ParseException(f'"{argument.text}" is used, but nothing provides it')
    return variables[argument.text].read()


def _as_declared(call: Call, name: str, result: Any) -> Any:
    """A rule's result in the dtype that PyTorch inferred. The shapes must agree."""
    if result is None and name in call.used:
        raise call.unsupported(f"uses of result {call.node.outputs.index(name)}")
    if result is None or name not in call.types:
        return result
    declared = call.types[name]
    fits = isinstance(result, Value) and result.rank == len(declared.shape)
    if not fits or any(
        isinstance(stated, int) and not is_open(size) and size != stated
        for size, stated in zip(result.shape, declared.shape)
    ):
        shape = ", ".join(map(str, declared.shape))
        raise call.error(f"its result must have the shape ({shape}), and has {result.shape}")
    return result.cast(working_dtype(declared.dtype))
