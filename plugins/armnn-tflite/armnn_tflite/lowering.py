"""A subgraph, cut down to the outputs that are wanted, and the walk that hands it to the rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from armnn_core import (
    ArmnnException,
    InvalidArgumentException,
    LayerValidationException,
    Limits,
    ParseException,
    Tensor,
    TensorInfo,
)
from armnn_core.compiler.parsing import Emitter, Value, ValuesNeeded

from .conversions import relabel
from .linking import OWN_VARIABLES
from .node import Node
from .operators import rule_for, stand_in
from .records import ABSENT, Graph, OperatorRecord
from .scope import Build, Tensors
from .tensors import declared_tensor

# Folded operators make no layer, and bodies are lowered repeatedly, so the walk needs a bound too.
_OPERATORS_PER_LAYER = 4


class Routine:
    """A linked graph with the operators that `outputs` need."""

    def __init__(self, graph: Graph, inputs: Iterable[int], outputs: Iterable[int]) -> None:
        _check_order(graph)
        self._graph, self._inputs, self._outputs = graph, tuple(inputs), tuple(outputs)
        self.operators = self._needed_operators()
        self._bodies = {
            operator: [_Body(body, body.inputs, body.outputs) for body in operator.bodies]
            for operator in self.operators
        }
        last_readers = {index: x for x in self.operators for index in x.inputs}
        self._last_reads: dict[OperatorRecord, list[int]] = {x: [] for x in self.operators}
        for index in last_readers.keys() - self._outputs:
            self._last_reads[last_readers[index]].append(index)
        self.declared: dict[int, Tensor] = {}

    def walk(self) -> Iterator[tuple[Routine, OperatorRecord]]:
        """Each operator, also of the bodies, with the routine that it is in."""
        for operator in self.operators:
            yield self, operator
            for body in self._bodies[operator]:
                yield from body.walk()

    def declare(self, limits: Limits) -> None:
        """Only tensors that are needed, so that `outputs` can stop short of an unsupported one."""

        def declare(indices: Iterable[int]) -> None:
            for index in indices:
                if index != ABSENT and index not in self.declared:
                    self.declared[index] = declared_tensor(self._graph.tensors[index], limits)

        for operator in self.operators:
            with self._blaming(operator):
                declare(operator.inputs + operator.outputs)
                for body in self._bodies[operator]:
                    body.declare(limits)
        declare(self._inputs + self._outputs)

    def variable_types(self) -> dict[str, TensorInfo]:
        """Of each resource variable: that of a constant that it is given, or of its first use."""
        types: dict[str, TensorInfo] = {}
        for routine, x in self.walk():
            if x.name in OWN_VARIABLES and x.writes:
                types[x.writes[-1]] = OWN_VARIABLES[x.name]
            elif not x.bodies and (names := x.reads + x.writes):
                if not (values := {*x.inputs, *x.outputs} - {ABSENT}):
                    raise ParseException(f"{x.name} has no value")
                if (tensor := routine.declared[min(values)]).is_constant or names[0] not in types:
                    types[names[0]] = tensor.info
        return types

    def lower(self, build: Build, inputs: Sequence[Tensor]) -> list[Tensor]:
        build.operator_count += len(self.operators) + 1
        layer_count = build.operator_count // _OPERATORS_PER_LAYER
        build.network.limits.check("max_layers", layer_count, "the size of the expanded graph")
        scope = Tensors(build, self._graph.tensors, self.declared)
        for index, x in zip(self._inputs, inputs, strict=True):
            scope.write(index, self._as_declared(build, index, x))
        for operator in self.operators:
            name = self._graph.name_of(operator)
            bodies = [partial(body.call, build, name) for body in self._bodies[operator]]
            with self._blaming(operator):
                node = Node(scope, operator, name, bodies)
                node.finish((rule_for(operator) or stand_in)(node))
            scope.forget(self._last_reads[operator])
        return [scope.read(index) for index in self._outputs]

    def _as_declared(self, build: Build, index: int, x: Tensor) -> Tensor:
        """A subgraph is given bytes, and has its own idea of their scale."""
        declared = self.declared[index]
        if x.dtype != declared.dtype:
            raise ParseException(f'tensor "{declared.name}" is {declared.dtype}, not {x.dtype}')
        return relabel(Emitter(build.network, declared.name).wrap(x), declared.quantization).tensor

    def _needed_operators(self) -> list[OperatorRecord]:
        """Those that lead to the outputs, or to a variable that one of them reads."""
        read: set[str] = set()
        while True:
            operators = _leading_to(self._graph, self._outputs, read)
            if read == (read := {name for operator in operators for name in operator.reads}):
                return operators

    @contextmanager
    def _blaming(self, operator: OperatorRecord) -> Iterator[None]:
        try:
            yield
        except ValuesNeeded:
            raise
        except ArmnnException as error:
            kind = ParseException if isinstance(error, InvalidArgumentException) else type(error)
            name, problem = self._graph.name_of(operator), str(error)
            if kind is LayerValidationException:  # It names the layer, which has the same name.
                problem = problem.replace(f' "{name}":', ":", 1)
            raise kind(f'{operator.name} "{name}": {problem}') from None


class _Body(Routine):
    def call(self, build: Build, caller: str, inputs: Sequence[Value]) -> list[Value]:
        build.depth += 1
        try:
            outputs = self.lower(build, [x.tensor for x in inputs])
        finally:
            build.depth -= 1
        return list(map(Emitter(build.network, caller).wrap, outputs))

    def _needed_operators(self) -> list[OperatorRecord]:
        """Any variable may be read outside."""
        if names := [tensor.name for tensor in self._graph.tensors if tensor.is_variable]:
            raise ParseException(f'variable tensor "{names[0]}" in a subgraph is not supported')
        written = {name for operator in self._graph.operators for name in operator.writes}
        return _leading_to(self._graph, self._outputs, written)


def _check_order(graph: Graph) -> None:
    """Operators run in the file's order, so a cycle shows as a read before the write."""
    writers: dict[int, int] = {}
    inputs = set(graph.inputs)
    for position, operator in enumerate(graph.operators):
        for index in operator.outputs:
            tensor = graph.tensors[index]
            if index in writers or index in inputs or tensor.buffer is not None:
                raise ParseException(
                    f'{operator.name} writes tensor "{tensor.name}", which has a value already'
                )
            writers[index] = position
    for position, operator in enumerate(graph.operators):
        for index in operator.inputs:
            if writers.get(index, -1) >= position and not graph.tensors[index].is_variable:
                raise ParseException(
                    f'{operator.name} reads tensor "{graph.tensors[index].name}" before it is '
                    "computed: the operators form a cycle or are out of order"
                )


def _leading_to(graph: Graph, outputs: Iterable[int], variables: set[str]) -> list[OperatorRecord]:
    """The operators that `outputs` and `variables` need, or that share state with another one."""

    def state_of(operator: OperatorRecord) -> set[int]:
        indices = operator.inputs + operator.outputs
        return {i for i in indices if i != ABSENT and graph.tensors[i].is_variable}

    users = Counter(index for operator in graph.operators for index in state_of(operator))
    needed = {*outputs, *variables, *(index for index, count in users.items() if count > 1)}
    operators = []
    for x in reversed(graph.operators):
        if (x.outputs or x.writes) and not needed.isdisjoint([*x.outputs, *x.writes, *state_of(x)]):
            operators.append(x)
            needed.update(x.inputs)
    return operators[::-1]
