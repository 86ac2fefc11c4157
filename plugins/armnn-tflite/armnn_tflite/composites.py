"""Replaces each composite operator by the subgraph that defines it."""

from collections.abc import Callable
from dataclasses import replace

from armnn_core import Limits, ParseException

from .records import ABSENT, Graph, OperatorRecord, TensorRecord

_COMPOSITE = "STABLEHLO_COMPOSITE"
_MAX_TENSORS_PER_LAYER = 8


def inline_composites(graph: Graph, subgraph: Callable[[int], Graph], limits: Limits) -> Graph:
    tensors, operators = list(graph.tensors), []
    pending = [(operator, 0) for operator in reversed(graph.operators)]
    count = len(pending)
    while pending:
        operator, depth = pending.pop()
        if operator.is_custom or operator.name != _COMPOSITE or not operator.outputs:
            operators.append(operator)
            continue
        limits.check("max_nesting", depth + 1, "the depth of composite operators")
        body = subgraph(operator.options.get("decomposition_subgraph_index", -1))
        count += max(len(body.operators), len(body.tensors) // _MAX_TENSORS_PER_LAYER)
        limits.check("max_layers", count, "the number of operators")
        pending += [(inner, depth + 1) for inner in reversed(_instance(operator, body, tensors))]
    return replace(graph, tensors=tuple(tensors), operators=tuple(operators))


def _instance(
    composite: OperatorRecord, body: Graph, tensors: list[TensorRecord]
) -> list[OperatorRecord]:
    """The operators of `body` for one use. Its inner tensors join `tensors` under longer names."""
    name = tensors[composite.outputs[0]].name
    if (len(body.inputs), len(body.outputs)) != (len(composite.inputs), len(composite.outputs)):
        raise ParseException(f'{_COMPOSITE} "{name}" does not fit the subgraph that defines it')
    outer = dict(zip(body.inputs + body.outputs, composite.inputs + composite.outputs))
    outer[ABSENT] = ABSENT
    for index, tensor in enumerate(body.tensors):
        if index not in outer:
            outer[index] = len(tensors)
            tensors.append(replace(tensor, name=f"{name}/{tensor.name}"))
    operators = [
        replace(
            operator,
            inputs=tuple(outer[index] for index in operator.inputs),
            outputs=tuple(outer[index] for index in operator.outputs),
        )
        for operator in body.operators
    ]
    if any(ABSENT in operator.outputs for operator in operators):
        raise ParseException(f'the subgraph of {_COMPOSITE} "{name}" writes to an absent input')
    return operators
