"""Branches, loops and resource variables.

The variables that a subgraph assigns leave it as further outputs, and a loop carries them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from armnn_core import Tensor
from armnn_core.compiler.parsing import Value, add_if, constant, settled

from ..conversions import relabel
from ..node import Body, Node, Rule, require, require_shape


def _truth(results: Sequence[Value]) -> Value:
    require(len(results) == 1, f"its condition has {len(results)} outputs")
    problem = f"its condition must be one bool, not {results[0].info}"
    require(results[0].dtype == bool, problem)
    require_shape([results[0].size], [1], problem)
    return results[0].reshape()


def assigned(node: Node) -> list[Value]:
    """The values of the variables that the operator assigns. State cannot begin inside a body."""
    variables = node.scope.build.variables
    for name in node.operator.reads:
        variables.read(name)
    return [node.wrap(variables.read(name)) for name in node.operator.writes]


def assign(node: Node, values: Sequence[Value]) -> Sequence[Value]:
    """The last of `values` go to those variables, and the others are returned."""
    count = len(values) - len(node.operator.writes)
    tensors = (x.tensor for x in values[count:])
    node.scope.build.variables.values.update(zip(node.operator.writes, tensors))
    return values[:count]


def _like(values: Sequence[Value], scales: Sequence[Value | Tensor]) -> list[Value]:
    return [
        relabel(x, y.info.quantization) if x.dtype == y.dtype else x for x, y in zip(values, scales)
    ]


def _either(
    node: Node, condition: Value, bodies: Sequence[Body], inputs: Sequence[Value]
) -> Sequence[Value]:
    known = node.network.known_sizes(condition.tensor)
    if known is not None and isinstance(is_true := settled(known.item() > 0), bool):
        return bodies[0 if is_true else 1](inputs)
    before = assigned(node)
    declared = [node.scope.declared[index] for index in node.operator.outputs]

    def branch(body: Body) -> Sequence[Tensor]:
        assign(node, before)
        return [x.tensor for x in _like([*body(inputs), *assigned(node)], [*declared, *before])]

    then, otherwise = (partial(branch, body) for body in bodies)
    results = add_if(node.network, condition.tensor, then, otherwise, name=node.name)
    return assign(node, list(map(node.wrap, results)))


def if_(node: Node) -> Sequence[Value]:
    return _either(node, _truth([node.input()]), node.bodies, node.inputs()[1:])


def while_(node: Node) -> Sequence[Value]:
    """What the body passes on unchanged is not carried, so its sizes and values stay known."""
    (test, body), graph, inputs = node.bodies, node.operator.bodies[1], node.inputs()
    changing = [i for i, (a, b) in enumerate(zip(graph.inputs, graph.outputs)) if a != b]
    condition = _truth(test(inputs))
    first = [*(inputs[i] for i in changing), *assigned(node)]

    def complete(carried: Sequence[Value]) -> list[Value]:
        changed = dict(zip(changing, assign(node, carried)))
        return [changed.get(i, x) for i, x in enumerate(inputs)]

    def iteration(_: Value, *carried: Value) -> Sequence[Value]:
        results = body(complete(carried))
        goes_on = _truth(test(results))
        return goes_on, *_like([*(results[i] for i in changing), *assigned(node)], first)

    return complete(node.loop(np.iinfo(np.int64).max, condition, iteration, *first))


def call_once(node: Node) -> Sequence[Value]:
    """A branch on a variable that says whether the subgraph has run.

    Nearly always it begins the model and assigns constants. Those are then the variables' first
    values, to which `reset_state` returns, and no branch is needed.
    """
    variables, has_run = node.scope.build.variables, node.operator.writes[-1]
    inputs = node.inputs()

    def initialize(_: Sequence[Value]) -> list[Value]:
        node.bodies[0](inputs)
        variables.values[has_run] = constant(np.array(True))
        return []

    if not node.scope.build.depth and not any(map(variables.is_used, node.operator.writes)):
        before, variables.values = variables.values, dict(variables.values)
        initialize(())
        first = {name: variables.read(name) for name in node.operator.writes}
        variables.values = before
        if all(x.is_constant for x in first.values()):
            variables.initial |= first
            return ()
        variables.initial |= {name: Tensor(name, x.info) for name, x in first.items()}
    return _either(node, node.wrap(variables.read(has_run)), (lambda _: [], initialize), ())


def read_variable(node: Node) -> Value:
    return node.wrap(node.scope.build.variables.read(node.operator.reads[0]))


RULES: dict[str, Rule] = {
    "ASSIGN_VARIABLE": lambda node: assign(node, [node.input()]),
    "CALL_ONCE": call_once,
    "IF": if_,
    "READ_VARIABLE": read_variable,
    "WHILE": while_,
}
