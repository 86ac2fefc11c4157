"""Numbers the tensors of a graph, and turns the core's own layers into operations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...graph.limits import Limits
from ...graph.sizes import Evaluator
from ...graph.subgraph import Layer, Subgraph
from ...graph.substitution import symbols_in
from ...graph.tensor import Tensor
from ...layers.control import Binding
from ...runtime import control
from ...runtime.executable import Block, Instruction, Operation
from .parts import CompiledStage


class Application(NamedTuple):
    """An instruction that still has tensors in the place of slots."""

    operation: Operation
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    resident: tuple[int, ...] = ()


def block_of(
    inputs: Sequence[Tensor], applications: Sequence[Application], outputs: Sequence[Tensor]
) -> Block:
    slots = {tensor: slot for slot, tensor in enumerate(inputs)}
    contents: list[np.ndarray | None] = [None] * len(inputs)

    def numbered(tensors: Iterable[Tensor]) -> tuple[int, ...]:
        for x in tensors:
            if x not in slots:
                slots[x] = len(contents)
                # As a view, a constant is never taken for a fresh array and given away.
                data = x.data
                contents.append(None if data is None else np.require(data, None, ["C", "A"]).view())
        return tuple(slots[x] for x in tensors)

    operands = [(numbered(x.inputs), numbered(x.outputs)) for x in applications]
    results = numbered(outputs)
    needed, instructions = set(results), []
    for application, (reads, writes) in zip(applications[::-1], operands[::-1]):
        spent = tuple({*reads, *writes} - needed)
        needed.update(reads)
        instructions.append(
            Instruction(application.operation, reads, writes, spent, application.resident)
        )
    return Block(tuple(contents), tuple(reversed(instructions)), results)


def applications_of(graph: Subgraph, compiled: CompiledStage) -> Iterator[Application]:
    """The parts of a stage. A tensor that only one device's parts use stays on that device."""
    readers = defaultdict(set)
    for id, subgraph in (subgraphs := compiled.arrangement.subgraphs):
        for tensor in subgraph.inputs:
            readers[tensor].add(id)
    for (id, subgraph), part in zip(subgraphs, compiled.parts):
        outputs = enumerate(subgraph.outputs if part.pool and part.pool.allocate else ())
        resident = tuple(i for i, x in outputs if readers[x] == {id} and not graph.is_output(x))
        yield Application(part, subgraph.inputs, subgraph.outputs, resident)


def operation_of(layer: Layer, bodies: Sequence[Block], limits: Limits) -> Operation:
    """For a layer of `layers/control.py`."""
    x = layer.descriptor
    match layer.type:
        case "Sizes":
            return control.MakeSizes(Evaluator(x.elements), x.info.shape, x.info.dtype)
        case "Table":
            sizes = Evaluator(x.arguments), Evaluator(x.info.shape)
            return control.MakeTable(x.function, *sizes, x.info.dtype)
        case "RandomKey":
            return control.DrawKey(x.seed)
        case "ReadSizes":
            return control.BindSizes(tuple(x.symbols), x.purpose)
        case "Require":
            symbols = (tuple(symbols_in(indicator)) for indicator in x.indicators)
            return control.CheckSizes(Evaluator(x.indicators), tuple(zip(x.problems, symbols)))
        case "If":
            return control.Branch(tuple(bodies), _plain(x.bindings))
    collected = tuple((Evaluator(y.shape[1:]), y.dtype) for y in layer.outputs[x.carried :])
    bindings = _plain(x.carried_bindings), _plain(x.bindings)
    return control.Repeat(str(layer), bodies[0], x.carried, *bindings, collected, limits)


def _plain(bindings: Iterable[Binding]) -> control.Bindings:
    return tuple((x.symbol, x.position, x.axis) for x in bindings)
