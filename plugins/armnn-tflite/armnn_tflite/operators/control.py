"""Branches, loops and resource variables.

The variables that a subgraph assigns leave it as further outputs, and a loop carries them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor
from armnn_core.compiler.parsing import add_if, add_loop, settled

from ..node import Body, Node, Rule, require, require_shape


def _truth(node: Node, results: Sequence[Tensor]) -> Tensor:
    require(len(results) == 1, f"its condition has {len(results)} outputs")
    problem = f"its condition must be one bool, not {results[0].info}"
    require(results[0].dtype == bool, problem)
    require_shape([results[0].info.size], [1], problem)
    return node.reshape(results[0], ())


def _operands(node: Node) -> list[Tensor]:
    return [node.input(position) for position in range(len(node.operator.inputs))]


def _assigned(node: Node) -> list[Tensor]:
    """The values of the variables that the bodies assign. State cannot begin inside a body."""
    variables = node.scope.build.variables
    for name in node.operator.reads:
        variables.read(name)
    return [variables.read(name) for name in node.operator.writes]


def _assign(node: Node, values: Sequence[Tensor]) -> Sequence[Tensor]:
    """The last of `values` go to the variables, and the others are returned."""
    count = len(values) - len(node.operator.writes)
    node.scope.build.variables.values.update(zip(node.operator.writes, values[count:]))
    return values[:count]


def _like(node: Node, values: Sequence[Tensor], scales: Sequence[Tensor]) -> list[Tensor]:
    return [
        node.relabel(x, y.quantization) if x.dtype == y.dtype else x for x, y in zip(values, scales)
    ]


def if_(node: Node) -> Sequence[Tensor]:
    condition, inputs = _truth(node, [node.input()]), _operands(node)[1:]
    known = node.network.known_sizes(condition)
    if known is not None and isinstance(is_true := settled(known.item() > 0), bool):
        return node.bodies[0 if is_true else 1](inputs)
    before = _assigned(node)
    scales = [*(node.scope.declared[index] for index in node.operator.outputs), *before]

    def branch(body: Body) -> Sequence[Tensor]:
        _assign(node, before)
        return _like(node, [*body(inputs), *_assigned(node)], scales)

    then, otherwise = (partial(branch, body) for body in node.bodies)
    return _assign(node, add_if(node.network, condition, then, otherwise, name=node.name))


def while_(node: Node) -> Sequence[Tensor]:
    """What the body passes on unchanged is not carried, so its sizes and values stay known."""
    (test, body), graph, inputs = node.bodies, node.operator.bodies[1], _operands(node)
    changing = [i for i, (a, b) in enumerate(zip(graph.inputs, graph.outputs)) if a != b]
    condition = _truth(node, test(inputs))
    first = [*(inputs[i] for i in changing), *_assigned(node)]

    def complete(carried: Sequence[Tensor]) -> list[Tensor]:
        changed = dict(zip(changing, _assign(node, carried)))
        return [changed.get(i, x) for i, x in enumerate(inputs)]

    def iteration(_: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        results = body(complete(carried))
        goes_on = _truth(node, test(results))
        return goes_on, *_like(node, [*(results[i] for i in changing), *_assigned(node)], first)

    endless = node.constant(np.int64(np.iinfo(np.int64).max))
    return complete(add_loop(node.network, endless, condition, first, iteration, name=node.name))


def call_once(node: Node) -> tuple[()]:
    """What it assigns is computed now, and becomes the state that `reset_state` returns to."""
    variables = node.scope.build.variables
    before, variables.values = variables.values, {}
    node.bodies[0](_operands(node))
    assigned, variables.values = variables.values, before
    for name, value in assigned.items():
        variables.initialize(name, value)
    return ()


def assign_variable(node: Node) -> Sequence[Tensor]:
    return _assign(node, [node.input()])


RULES: dict[str, Rule] = {
    "ASSIGN_VARIABLE": assign_variable,
    "CALL_ONCE": call_once,
    "IF": if_,
    "READ_VARIABLE": lambda node: node.scope.build.variables.read(node.operator.reads[0]),
    "WHILE": while_,
}
