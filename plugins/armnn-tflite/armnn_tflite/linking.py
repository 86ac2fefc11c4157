"""Gives each operator its subgraphs, and names the resource variables that it uses.

The handle of a variable or a hash table is known from the file alone, so no tensor of one is left.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from armnn_core import Limits, ParseException, TensorInfo

from .composites import inline_composites
from .hash_tables import HASH_TABLE_OPERATORS, HashTables
from .records import Graph, OperatorRecord, TensorRecord

_BODY_FIELDS = {
    "CALL_ONCE": ("init_subgraph_index",),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}

OWN_VARIABLES = {
    "CALL_ONCE": TensorInfo((), bool),  # Whether its subgraph has run.
    "RANDOM_STANDARD_NORMAL": TensorInfo((), "int64"),  # How far a seeded generator has come.
    "RANDOM_UNIFORM": TensorInfo((), "int64"),
}
"""Operators that remember something. They do so in a variable, the last that they write."""

_Handles: TypeAlias = Sequence[str | None]
"""For each of some tensors: the variable that it is a handle of, if any."""


class Linker:
    def __init__(self, subgraph: Callable[[int], Graph], limits: Limits) -> None:
        self._subgraph, self._limits = subgraph, limits
        self._operator_count = 0
        self._depth = 0
        self._is_conditional = False
        self._tables = HashTables()

    def main(self, index: int) -> Graph:
        graph, returned = self._graph(index, None)
        if any(returned):
            raise ParseException("the handle of a variable cannot be an output of the model")
        return graph

    def _graph(self, index: int, given: _Handles | None) -> tuple[Graph, _Handles]:
        """The subgraph for one use, and the handles among its outputs."""
        graph = inline_composites(self._subgraph(index), self._subgraph, self._limits)
        self._operator_count += len(graph.operators)
        self._limits.check("max_layers", self._operator_count, "the number of operators")
        if given is not None and len(given) != len(graph.inputs):
            raise ParseException(
                f"subgraph {index} has {len(graph.inputs)} inputs, but is given {len(given)}"
            )
        names = {tensor: name for tensor, name in zip(graph.inputs, given or ()) if name}
        tensors = list(graph.tensors)
        operators = [
            self._on_table(x, names, tensors)
            if x.name in HASH_TABLE_OPERATORS and not x.is_custom
            else self._operator(x, index, names)
            for x in graph.operators
        ]
        linked = Graph(
            tuple(tensors),
            tuple(filter(None, operators)),
            _without(graph.inputs, names),
            _without(graph.outputs, names),
        )
        return linked, [names.get(tensor) for tensor in graph.outputs]

    def _on_table(
        self, operator: OperatorRecord, names: dict[int, str], tensors: list[TensorRecord]
    ) -> OperatorRecord | None:
        if operator.name == "HASHTABLE":
            name = f"hash table {operator.options.get('table_id', 0)}"
            names.update(dict.fromkeys(operator.outputs, name))
        elif operator.name != "HASHTABLE_IMPORT":
            return self._tables.reading(operator, names, tensors)
        elif self._is_conditional:
            raise ParseException("a hash table that is filled in a branch or loop is not supported")
        else:
            self._tables.fill(operator, names, tensors)
        return None

    def _operator(
        self, operator: OperatorRecord, subgraph: int, names: dict[int, str]
    ) -> OperatorRecord | None:
        """The handles that it makes are added to `names`."""
        kind, options = "" if operator.is_custom else operator.name, operator.options
        if kind == "VAR_HANDLE":
            name = f"{options.get('container') or ''}/{options.get('shared_name') or ''}"
            names.update(dict.fromkeys(operator.outputs, name))
            return None
        if kind in _BODY_FIELDS:
            operator = self._with_bodies(operator, names)
        if kind == "CALL_ONCE":
            return _remembering(operator, f"{kind} {options.get('init_subgraph_index')}")
        if kind in OWN_VARIABLES and (options.get("seed") or options.get("seed2")):
            return _remembering(operator, f"{kind} {subgraph} {operator.outputs}")
        if kind not in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            return operator
        if not operator.inputs or operator.inputs[0] not in names:
            raise ParseException(f"the first input of {kind} is not the handle of a variable")
        used = (names[operator.inputs[0]],)
        reads, writes = (used, ()) if kind == "READ_VARIABLE" else ((), used)
        return replace(operator, inputs=operator.inputs[1:], reads=reads, writes=writes)

    def _with_bodies(self, operator: OperatorRecord, names: dict[int, str]) -> OperatorRecord:
        kind = operator.name
        given = [names.get(tensor) for tensor in operator.inputs[kind == "IF" :]]
        self._depth += 1
        self._limits.check("max_nesting", self._depth, "the nesting of subgraphs")
        indices = (operator.options.get(field, -1) for field in _BODY_FIELDS[kind])
        outside = self._is_conditional
        self._is_conditional |= kind != "CALL_ONCE"
        bodies, returned = zip(*(self._graph(index, given) for index in indices))
        self._depth, self._is_conditional = self._depth - 1, outside
        expected = given if kind == "WHILE" else returned[0]
        if returned[-1] != expected or len(expected) != len(operator.outputs):
            raise ParseException(f"the outputs of {kind} do not fit those of its subgraphs")
        names.update({tensor: name for tensor, name in zip(operator.outputs, expected) if name})
        inner = [x for body in bodies for x in body.operators]
        return replace(
            operator,
            inputs=_without(operator.inputs, names),
            outputs=_without(operator.outputs, names),
            stated=tuple(x for x in operator.stated if x not in _BODY_FIELDS[kind]),
            bodies=bodies,
            reads=tuple(dict.fromkeys(name for x in inner for name in x.reads)),
            writes=tuple(dict.fromkeys(name for x in inner for name in x.writes)),
        )


def _remembering(operator: OperatorRecord, variable: str) -> OperatorRecord:
    return replace(operator, reads=(*operator.reads, variable), writes=(*operator.writes, variable))


def _without(tensors: Iterable[int], handles: dict[int, str]) -> tuple[int, ...]:
    return tuple(tensor for tensor in tensors if tensor not in handles)
