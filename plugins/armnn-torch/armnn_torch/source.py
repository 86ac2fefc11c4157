"""The model that the core builds networks from."""

import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_core import InvalidArgumentException, Network, ParseException, TensorInfo
from armnn_core.compiler.parsing import (
    Array,
    Emitter,
    FoldingNetwork,
    ModelSource,
    ParseOptions,
    Scope,
    Shape,
    Value,
    equal,
    holds,
)
from armnn_ref import BackendFactory

from .aliasing import written_inputs
from .call import INTEGERS, as_size
from .element_types import entering, leaving, stored_dtype, working_dtype
from .graph import Name, Program, Type, size_name
from .lowering import Lowering, lacking_operators
from .size_formulas import Formula, solved, value_of

# A node takes about 0.2 ms to lower, so this many add a tenth of a second to a load.
_MAX_SMALL_NODES = 500


class TorchSource(ModelSource):
    def __init__(self, program: Program, options: ParseOptions) -> None:
        graph = program.graph
        updates = {name: Name(name) for name in written_inputs(graph)} | dict(program.updates)
        self._state = {name: x for name, x in updates.items() if name in program.weights}
        outputs = dict(program.outputs)
        for name, inner in program.inputs.items():
            outputs.update({f"{name}.updated": updates[inner]} if inner in updates else {})
        self._program = replace(program, outputs=_chosen(outputs, program, options.outputs))
        self._limits = options.limits
        self.metadata = program.metadata
        self.unknown_operators = lacking_operators(graph)
        self.is_small = sum(1 for _ in graph.all_nodes()) <= _MAX_SMALL_NODES
        inputs = {name: self._type_of(Name(inner)) for name, inner in program.inputs.items()}
        results = {name: self._type_of(x) for name, x in self._program.outputs.items()}
        self.inputs = {name: _info(declared) for name, declared in inputs.items()}
        self.outputs = {name: _info(declared) for name, declared in results.items()}
        self.dimension_names = {
            name: tuple("" if isinstance(size, int) else str(size) for size in declared.shape)
            for name, declared in (results | inputs).items()
        }

    def _type_of(self, output: Any) -> Type:
        """A number goes in and out as a scalar."""
        graph = self._program.graph
        if isinstance(output, Name):
            return graph.types.get(output.text) or Type(graph.numbers[output.text], ())
        return Type(np.asarray(output).dtype.name, ())

    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
    ) -> Network:
        program = self._program
        network = FoldingNetwork(BackendFactory(), values, scope, limits=self._limits)
        emitter, inputs, numbers = Emitter(network), {}, {}
        for name, shape in shapes.items():
            emitter.name, inner = name, program.inputs[name]
            x = entering(emitter.wrap(network.input(name, shape, self.inputs[name].dtype)))
            if inner not in program.graph.types and x.dtype.kind != "f":
                numbers[name] = network.read_sizes(x.tensor, f'input "{name}"', INTEGERS).item()
            inputs[inner] = numbers.get(name, x)
        for name, weight in program.weights.items():
            emitter.name = weight.name
            if name in self._state:
                initial = np.asarray(weight.data, working_dtype(weight.dtype.name))
                weight = network.state(weight.name, initial)
            inputs[name] = entering(emitter.wrap(weight))
        lowering = Lowering(program.graph, emitter, self._symbols(shapes, numbers))
        results = lowering.run(inputs, [*program.outputs.values(), *self._state.values()])
        for (name, output), result in zip(program.outputs.items(), results):
            emitter.name, dtype = name, self._type_of(output).dtype
            if not isinstance(result, Value):
                result = emitter.wrap(network.sizes(as_size(result), dtype, name))
            network.output(name, leaving(result, dtype).tensor)
        for name, result in zip(self._state, results[len(program.outputs) :]):
            network.update_state(program.weights[name].name, result.tensor)
        return network

    def _symbols(self, shapes: Mapping[str, Shape], numbers: Mapping[str, int]) -> dict[str, int]:
        """The values of the graph's symbols, for sizes that must be as tracing has assumed."""
        program, symbols, conditions = self._program, dict(numbers), []
        declared = []
        for name, shape in shapes.items():
            stated = self._type_of(Name(program.inputs[name])).shape
            _require(len(shape) == len(stated), f'"{name}" has {len(stated)} axes', shapes)
            declared += [(size_name(name, i), *pair) for i, pair in enumerate(zip(stated, shape))]
        for label, stated_size, size in sorted(declared, key=lambda x: _is_compound(x[1])):
            symbols[label] = size
            if isinstance(stated_size, Formula):
                symbols |= solved(stated_size, size, symbols)
            if not isinstance(stated_size, Formula) or stated_size.symbols <= symbols.keys():
                text = f"{label} == {stated_size}"
                conditions.append((equal(value_of(stated_size, symbols), size), text))
        for condition in program.conditions:
            if condition.symbols <= symbols.keys():
                conditions.append((value_of(condition, symbols), str(condition)))
        for answer, text in conditions:
            _require(answer, text, shapes)
        return symbols


def _require(condition: object, text: str, shapes: Mapping[str, Shape]) -> None:
    problem = f"the model was exported for inputs with {text}"
    if not holds(condition, problem):
        listed = ", ".join(f'"{name}" has shape {shape}' for name, shape in shapes.items())
        raise InvalidArgumentException(f"{problem}, but {listed}")


def _is_compound(size: int | Formula) -> bool:
    return isinstance(size, Formula) and bool(size.operands)


def _info(declared: Type) -> TensorInfo:
    shape = [size if isinstance(size, int) else None for size in declared.shape]
    return TensorInfo(shape, stored_dtype(declared.dtype))


def _chosen(
    outputs: dict[str, Any], program: Program, wanted: tuple[str, ...] | None
) -> dict[str, Any]:
    """The caller may also ask for the result of any node."""
    known = {name: Name(name) for name in program.graph.types} | outputs
    for name in wanted or ():
        if name not in known:
            similar = "".join(f'; "{x}" is one' for x in difflib.get_close_matches(name, known, 1))
            raise InvalidArgumentException(f'the model has no tensor "{name}"{similar}')
    if not (names := wanted or outputs):
        raise ParseException("the PyTorch model has no outputs")
    return {name: known[name] for name in names}
