"""A file's graph, cut down to the outputs that are wanted, and built for given input shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from typing import Any

from armnn_core import (
    ArmnnException,
    InvalidArgumentException,
    LayerValidationException,
    Network,
    ParseException,
    Tensor,
    TensorInfo,
)
from armnn_core.parsing import (
    Array,
    FoldingNetwork,
    ModelSource,
    ParseOptions,
    Scope,
    Shape,
    ValuesNeeded,
)
from armnn_ref import BackendFactory

from .composites import inline_composites
from .flatbuffer import ModelFile
from .node import Node, Tensors
from .operators import refusal_of, rule_for, stand_in
from .records import ABSENT, Graph, OperatorRecord, Signature
from .tensors import declared_tensor


def read_source(model: ModelFile, options: ParseOptions) -> ModelSource:
    signature = _choose_signature(model.signatures, options.signature)
    subgraph = cache(model.graph)
    graph = inline_composites(subgraph(signature.subgraph), subgraph, options.limits)
    return TfliteSource(graph, signature, options, model.metadata())


class TfliteSource(ModelSource):
    def __init__(
        self,
        graph: Graph,
        signature: Signature,
        options: ParseOptions,
        metadata: Mapping[str, str | bytes],
    ) -> None:
        self._graph, self._signature, self._options = graph, signature, options
        names = _name_ports(graph, graph.inputs, signature.inputs)
        first_names = {index: name for name, index in reversed(names.items())}
        self._inputs = {name: index for name, index in names.items() if first_names[index] == name}
        self._outputs = _name_ports(graph, graph.outputs, signature.outputs)
        if options.outputs is not None:
            self._outputs = _find_tensors(graph, options.outputs, self._inputs | self._outputs)
        if not self._outputs:
            raise ParseException("the model has no outputs")
        _check_order(graph)
        self._operators = _needed_operators(graph, self._outputs.values())
        self._declared = self._declare_tensors()

        self.inputs = {name: self._open_info(index) for name, index in self._inputs.items()}
        self.outputs = {name: self._open_info(index) for name, index in self._outputs.items()}
        names = {graph.tensors[index].name: index for index in graph.inputs} | names
        self.aliases = {
            name: first_names[index] for name, index in names.items() if name not in self._inputs
        }
        self.metadata = metadata
        self.default_shapes = self._usable_default_shapes()
        self.unknown_operators = tuple(
            dict.fromkeys(operator.name for operator in self._operators if not rule_for(operator))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return TfliteSource, (self._graph, self._signature, self._options, self.metadata)

    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], sizes: Scope
    ) -> Network:
        network = FoldingNetwork(BackendFactory(), values, sizes, limits=self._options.limits)
        scope = Tensors(network, self._graph.tensors, self._declared)
        for name, index in self._inputs.items():
            scope.add_input(name, index, shapes[name])
        last_readers = {i: operator for operator in self._operators for i in operator.inputs}
        kept = {*self._outputs.values()}
        for operator in self._operators:
            with self._blaming(operator):
                node = Node(scope, operator)
                node.finish((rule_for(operator) or stand_in)(node))
            scope.forget(
                i for i in operator.inputs if last_readers[i] is operator and i not in kept
            )
        for name, index in self._outputs.items():
            network.output(name, scope.read(index))
        return network

    def _declare_tensors(self) -> dict[int, Tensor]:
        """Only tensors that are needed, so that `outputs` can stop short of an unsupported one."""
        declared: dict[int, Tensor] = {}

        def declare(indices: Iterable[int]) -> None:
            for index in indices:
                if index != ABSENT and index not in declared:
                    record = self._graph.tensors[index]
                    declared[index] = declared_tensor(record, self._options.limits)

        refusals = {x.name: reason for x in self._operators if (reason := refusal_of(x))}
        if refusals:
            listed = ", ".join(f"{name} ({reason})" for name, reason in refusals.items())
            raise ParseException(f"the model has operators that are not supported: {listed}")
        for operator in self._operators:
            with self._blaming(operator):
                declare(operator.inputs + operator.outputs)
        declare([*self._inputs.values(), *self._outputs.values()])
        return declared

    def _usable_default_shapes(self) -> dict[str, Shape]:
        """Converters write 1 for an open size. That suits a batch, but not every image."""
        records = {name: self._graph.tensors[index] for name, index in self._inputs.items()}
        shapes = {name: record.shape for name, record in records.items()}
        if any(axis > 0 for record in records.values() for axis in record.open_axes):
            try:
                self.build(shapes, {}, Scope())
            except (LayerValidationException, ParseException):
                return {}
        return {name: shapes[name] for name, record in records.items() if record.open_axes}

    def _open_info(self, index: int) -> TensorInfo:
        info, open_axes = self._declared[index].info, self._graph.tensors[index].open_axes
        return info.with_shape(None if i in open_axes else n for i, n in enumerate(info.shape))

    @contextmanager
    def _blaming(self, operator: OperatorRecord) -> Iterator[None]:
        try:
            yield
        except ValuesNeeded:
            raise
        except ArmnnException as error:
            kind = ParseException if isinstance(error, InvalidArgumentException) else type(error)
            name = self._graph.tensors[operator.outputs[0]].name
            problem = str(error)
            if kind is LayerValidationException:  # It names the layer, which has the same name.
                problem = problem.replace(f' "{name}":', ":", 1)
            raise kind(f'{operator.name} "{name}": {problem}') from None


def _choose_signature(signatures: dict[str, Signature], key: str | None) -> Signature:
    """Without a key, the first subgraph is the model."""
    if key is None:
        return next((x for x in signatures.values() if x.subgraph == 0), Signature(0, {}, {}))
    if key not in signatures:
        known = ", ".join(f'"{name}"' for name in signatures) or "none"
        raise InvalidArgumentException(f'the model has no signature "{key}"; it has {known}')
    return signatures[key]


def _name_ports(graph: Graph, indices: Shape, named: dict[str, int]) -> dict[str, int]:
    """Inputs or outputs in the graph's order, by their signature names where they have one.

    Tools that edit a graph leave its signature as it was. So names of other tensors are ignored,
    and if the rest clash with the tensors' own names, all are.
    """
    names = defaultdict(list)
    for name, index in named.items():
        names[index].append(name)
    own = {graph.tensors[index].name: index for index in indices}
    ports = [(name, index) for tensor, index in own.items() for name in names[index] or [tensor]]
    return dict(ports) if len(dict(ports)) == len(ports) else own


def _find_tensors(graph: Graph, names: Iterable[str], ports: dict[str, int]) -> dict[str, int]:
    known = {tensor.name: index for index, tensor in enumerate(graph.tensors)} | ports
    for name in names:
        if name not in known:
            similar = " or ".join(f'"{match}"' for match in get_close_matches(name, known))
            advice = f"; did you mean {similar}?" if similar else ""
            raise InvalidArgumentException(f'the model has no tensor "{name}"{advice}')
    return {name: known[name] for name in names}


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


def _needed_operators(graph: Graph, outputs: Iterable[int]) -> list[OperatorRecord]:
    """Those that lead to `outputs`, or that share state with another operator."""

    def state_of(operator: OperatorRecord) -> set[int]:
        indices = operator.inputs + operator.outputs
        return {i for i in indices if i != ABSENT and graph.tensors[i].is_variable}

    users = Counter(index for operator in graph.operators for index in state_of(operator))
    needed = {*outputs, *(index for index, count in users.items() if count > 1)}
    operators = []
    for operator in reversed(graph.operators):
        if operator.outputs and not needed.isdisjoint([*operator.outputs, *state_of(operator)]):
            operators.append(operator)
            needed.update(operator.inputs)
    return operators[::-1]
