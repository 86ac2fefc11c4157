"""A file's entry point, with its inputs and outputs, built for given input shapes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from armnn_core import (
    InvalidArgumentException,
    LayerValidationException,
    Network,
    ParseException,
    TensorInfo,
    UnsupportedOperatorException,
)
from armnn_core.compiler.parsing import (
    Array,
    DependsOnData,
    FoldingNetwork,
    ModelSource,
    ParseOptions,
    Scope,
    Shape,
)
from armnn_ref import BackendFactory

from .entry import entry_of
from .flatbuffer import ModelFile
from .linking import Linker
from .lowering import Routine
from .operators import refusal_of, rule_for
from .records import Graph, Signature
from .scope import Build
from .variables import Variables


def read_source(model: ModelFile, options: ParseOptions) -> ModelSource:
    if (subgraph := options.parser_options.get("subgraph")) is not None:
        graph = entry_of(model, subgraph, options.limits).graph
        return TfliteSource(graph, Signature(subgraph, {}, {}), options, {})
    signature = _choose_signature(model.signatures, options.signature)
    graph = Linker(cache(model.graph), options.limits).main(signature.subgraph)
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
        self._main = Routine(graph, self._inputs.values(), self._outputs.values())
        operators = [operator for _, operator in self._main.walk()]
        if refusals := {x.name: reason for x in operators if (reason := refusal_of(x))}:
            listed = ", ".join(f"{name} ({reason})" for name, reason in refusals.items())
            raise UnsupportedOperatorException(
                f"the model has operators that are not supported: {listed}"
            )
        self._main.declare(options.limits)
        self._variable_types = self._main.variable_types()

        self.inputs = {name: self._open_info(index) for name, index in self._inputs.items()}
        self.outputs = {name: self._open_info(index) for name, index in self._outputs.items()}
        names = {graph.tensors[index].name: index for index in graph.inputs} | names
        self.aliases = {
            name: first_names[index] for name, index in names.items() if name not in self._inputs
        }
        self.metadata = metadata
        self.default_shapes = self._usable_default_shapes()
        self.unknown_operators = tuple(
            dict.fromkeys(operator.name for operator in operators if not rule_for(operator))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return TfliteSource, (self._graph, self._signature, self._options, self.metadata)

    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
    ) -> Network:
        try:
            return self._build(shapes, values, scope, asks_for_values=False)
        except DependsOnData:  # Such as a rank that follows from a size.
            scope.assumptions.checks.clear()
            return self._build(shapes, values, scope, asks_for_values=True)

    def _build(
        self,
        shapes: Mapping[str, Shape],
        values: Mapping[str, Array],
        scope: Scope,
        *,
        asks_for_values: bool,
    ) -> Network:
        network = FoldingNetwork(BackendFactory(), values, scope, limits=self._options.limits)
        build = Build(network, Variables(network, self._variable_types), asks_for_values)
        for name, index in self._inputs.items():
            declared, shape = self._main.declared[index], shapes[name]
            network.input(name, shape, declared.dtype, quantization=declared.quantization)
            if shape and declared.shape and shape[0] != declared.shape[0]:
                build.batch_changes.add((declared.shape[0], shape[0]))
        results = self._main.lower(build, list(network.inputs.values()))
        for name, tensor in zip(self._outputs, results):
            network.output(name, tensor)
        build.variables.keep()
        return network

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
        info, open_axes = self._main.declared[index].info, self._graph.tensors[index].open_axes
        return info.with_shape(None if i in open_axes else n for i, n in enumerate(info.shape))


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
            from difflib import get_close_matches

            similar = " or ".join(f'"{match}"' for match in get_close_matches(name, known))
            advice = f"; did you mean {similar}?" if similar else ""
            raise InvalidArgumentException(f'the model has no tensor "{name}"{advice}')
    return {name: known[name] for name in names}
