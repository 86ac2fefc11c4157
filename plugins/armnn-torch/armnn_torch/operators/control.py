"""`torch.cond` and `torch.while_loop`. They have no schema, so their arguments are a, b, c, d."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from armnn_core import Tensor
from armnn_core.compiler.parsing import Value, add_if, add_loop

from ..call import Call, Operand, Rule
from ..graph import Graph


def _tensors(call: Call, results: Sequence[Any]) -> list[Tensor]:
    """An integer passes through a branch or a loop as a scalar."""
    return [(x if isinstance(x, Value) else call.operand(x, np.int64)).tensor for x in results]


def _values(call: Call, tensors: Sequence[Tensor], names: Sequence[str], types: Any) -> list[Any]:
    values = zip(map(call.emitter.wrap, tensors), names)
    return [x if name in types else call.size(x, "integer") for x, name in values]


def cond(call: Call, a: Operand, b: Graph, c: Graph, d: Sequence[Any]) -> list[Any]:
    """`b(*d) if a else c(*d)`."""
    if not isinstance(
        a, Value
    ):  # It is a question about sizes, and a program holds for one answer.
        return call.lower(b if a else c, d)
    condition = a.reshape().cast(bool)
    if condition.is_constant:
        return call.lower(b if condition.scalar else c, d)

    def branch(graph: Graph) -> list[Tensor]:
        return _tensors(call, call.lower(graph, d))

    branches = partial(branch, b), partial(branch, c)
    outputs = add_if(call.network, condition.tensor, *branches, name=call.node.name)
    return _values(call, outputs, call.node.outputs, call.types)


def while_loop(call: Call, a: Graph, b: Graph, c: Sequence[Any], d: Sequence[Any]) -> list[Any]:
    """`while a(*c, *d): c = b(*c, *d)`."""

    def goes_on(carried: Sequence[Any]) -> Tensor:
        (answer,) = call.lower(a, [*carried, *d])
        return call.operand(answer, bool).reshape().tensor

    def step(_: Tensor, *carried: Tensor) -> list[Tensor]:
        results = call.lower(b, [*_values(call, carried, b.inputs, b.types), *d])
        return [goes_on(results), *_tensors(call, results)]

    most = call.constant(2**63 - 1, np.int64).tensor
    outputs = add_loop(call.network, most, goes_on(c), _tensors(call, c), step, name=call.node.name)
    return _values(call, outputs, call.node.outputs, call.types)


RULES: dict[str, Rule] = {"higher_order.cond": cond, "higher_order.while_loop": while_loop}
