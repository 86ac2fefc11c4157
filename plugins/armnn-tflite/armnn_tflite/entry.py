"""A subgraph whose resource variables belong to its caller, who can then share them with others.

Each variable that it reads becomes a further input, and each that it assigns a further output.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from armnn_core import Limits, ParseException

from .flatbuffer import ModelFile
from .linking import OWN_VARIABLES, Linker
from .records import ABSENT, Graph, OperatorRecord, TensorRecord


@dataclass(frozen=True)
class Entry:
    graph: Graph
    reads: dict[str, TensorRecord]
    """The further inputs in their order, by the names of their variables."""
    writes: dict[str, TensorRecord]
    """The further outputs."""
    initializers: dict[int, str]
    """The subgraphs that give variables their first values, which the caller must run beforehand.

    Each comes with the variable that says whether it has run, which the caller then sets.
    """


def entry_of(model: ModelFile, subgraph: int, limits: Limits) -> Entry:
    graph, initializers = _without_initializers(Linker(cache(model.graph), limits).main(subgraph))
    types = _types_of_variables(graph)
    first_uses = {name: x for x in reversed(graph.operators) for name in x.reads + x.writes}
    assigned = {name for x in graph.operators for name in x.writes}
    tensors, names = list(graph.tensors), {x.name for x in graph.tensors}

    def add_tensor(variable: str) -> int:
        name = variable
        while name in names:
            name += "'"
        names.add(name)
        tensors.append(
            replace(types[variable], name=name, buffer=None, sparsity=None, is_variable=False)
        )
        return len(tensors) - 1

    inputs = {x: add_tensor(x) for x in types if first_uses[x].name != "ASSIGN_VARIABLE"}
    outputs = {x: add_tensor(x) for x in types if x in assigned}
    blank = OperatorRecord(name="", is_custom=False, inputs=(), outputs=(), options={})
    operators = (
        *(
            replace(blank, name="ASSIGN_VARIABLE", inputs=(index,), writes=(name,))
            for name, index in inputs.items()
        ),
        *graph.operators,
        *(
            replace(blank, name="READ_VARIABLE", outputs=(index,), reads=(name,))
            for name, index in outputs.items()
        ),
    )
    return Entry(
        Graph(
            tuple(tensors),
            operators,
            (*graph.inputs, *inputs.values()),
            (*graph.outputs, *outputs.values()),
        ),
        {name: tensors[index] for name, index in inputs.items()},
        {name: tensors[index] for name, index in outputs.items()},
        initializers,
    )


def _without_initializers(graph: Graph) -> tuple[Graph, dict[int, str]]:
    """Takes out each CALL_ONCE that could as well come first, since it would cost a branch."""
    operators, initializers, used = [], {}, set[str]()
    for x in graph.operators:
        if x.name == "CALL_ONCE" and x.writes[1:] and used.isdisjoint(x.reads + x.writes):
            initializers[x.options["init_subgraph_index"]] = x.writes[-1]
        else:
            operators.append(x)
            used.update(x.reads + x.writes)
    return replace(graph, operators=tuple(operators)), initializers


def _walk(graph: Graph) -> Iterator[tuple[Graph, OperatorRecord]]:
    for operator in graph.operators:
        yield graph, operator
        for body in operator.bodies:
            yield from _walk(body)


def _types_of_variables(graph: Graph) -> dict[str, TensorRecord]:
    """For each variable, a constant that it is given, or else the tensor of its first use."""
    types: dict[str, TensorRecord] = {}
    for owner, x in _walk(graph):
        if x.name in OWN_VARIABLES and x.writes:
            types[x.writes[-1]] = _scalar(OWN_VARIABLES[x.name].dtype.name.upper())
        elif not x.bodies and (names := x.reads + x.writes):
            if not (values := {*x.inputs, *x.outputs} - {ABSENT}):
                raise ParseException(f"{x.name} has no value")
            if (tensor := owner.tensors[min(values)]).buffer or names[0] not in types:
                types[names[0]] = tensor
    return types


def _scalar(type_name: str) -> TensorRecord:
    return TensorRecord(
        name="",
        stored_name="",
        type=type_name,
        shape=(),
        open_axes=(),
        scales=np.empty(0, np.float32),
        zero_points=np.empty(0, np.int64),
        quantized_axis=0,
        is_variable=False,
        buffer=None,
        sparsity=None,
        unsupported_feature=None,
    )
