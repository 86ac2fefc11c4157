"""The recurrence of an LSTM, for one sequence of the batch in each task."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from armnn_neon.kernels.programs import Code, Stream, evaluate
from armnn_neon.native.kernel import exact_kernel
from armnn_neon.simd import Pointer, Value, Variable, covering, loop, multiply_add


class State(NamedTuple):
    """The hidden or the cell state."""

    initial: Stream
    final: Stream
    rounding: Code
    """From a new value to the one that the state's tensor can hold."""
    buffers: tuple[Any, Any]
    """Scratch for the real values before and after a step."""


class Gates(NamedTuple):
    """The gates' parameters, with the cells in blocks of one vector. The last block may overlap."""

    weights: Any
    """[block, feature and then cell, gate, lane]"""
    bias: Any
    """[block, gate, lane]"""
    peepholes: Any
    """[block, gate, lane] without the cell's own gate, or None."""
    sigmoid: Code
    activation: Code


@exact_kernel
def lstm(
    task: Value,
    source: Stream,
    target: Stream,
    hidden: State,
    cell: State,
    gates: Gates,
    inputs: Pointer,
    steps: Value,
    features: Value,
    cells: Value,
    *,
    names: str,
    lanes: int,
    reverse: bool,
) -> None:
    """`names` has a letter for each gate, and `inputs` is scratch for one step's real features."""
    for state in hidden, cell:
        for start in covering(cells, lanes):
            (state.buffers[0] + start).store(state.initial.read(task * cells + start, lanes))
    old = [Variable(state.buffers[0]) for state in (hidden, cell)]
    new = [Variable(state.buffers[1]) for state in (hidden, cell)]
    for step in loop(steps, nonempty=True):
        time = task * steps + (steps - 1 - step if reverse else step)
        for feature in loop(features, nonempty=True):
            inputs[feature] = source.read(time * features + feature, 1)
        for start in covering(cells, lanes):
            block = (start + lanes - 1) // lanes
            vectors = (inputs, features), (old[0].value, cells)
            sums = dict(zip(names, _gate_sums(gates, block, vectors, len(names), lanes)))
            memory = (old[1].value + start).load(lanes)
            output, memory = _advance(gates, block, sums, memory, cell.rounding)
            target.write(time * cells + start, output)
            (new[0].value + start).store(evaluate(hidden.rounding, [output]))
            (new[1].value + start).store(memory)
        for before, after in zip(old, new):
            before.value, after.value = after.value, before.value
    for state, values in zip((hidden, cell), old):
        for start in covering(cells, lanes):
            state.final.write(task * cells + start, (values.value + start).load(lanes))


def _gate_sums(
    gates: Gates, block: Value, vectors: Sequence[tuple[Pointer, Value]], count: int, lanes: int
) -> list[Value]:
    """The bias, plus the products of the weights with `vectors`, each given with its length."""
    width = count * lanes
    sums = [Variable((gates.bias + block * width + i * lanes).load(lanes)) for i in range(count)]
    weights = gates.weights + block * width * (vectors[0][1] + vectors[1][1])
    for values, length in vectors:
        for index in loop(length, nonempty=True):
            for gate, total in enumerate(sums):
                row = (weights + index * width + gate * lanes).load(lanes)
                total.value = multiply_add(values[index], row, total.value)
        weights += length * width
    return [total.value for total in sums]


def _advance(
    gates: Gates, block: Value, sums: dict[str, Value], memory: Value, rounding: Code
) -> tuple[Value, Value]:
    """The next hidden and cell state."""
    peeping, lanes = [name for name in sums if name != "c"], memory.lanes

    def gate(name: str, memory: Value) -> Value:
        total = sums[name]
        if gates.peepholes is not None:
            row = block * len(peeping) + peeping.index(name)
            total = multiply_add(memory, (gates.peepholes + row * lanes).load(lanes), total)
        return evaluate(gates.sigmoid, [total])

    keep = gate("f", memory)
    admit = gate("i", memory) if "i" in sums else 1 - keep
    memory = evaluate(rounding, [keep * memory + admit * evaluate(gates.activation, [sums["c"]])])
    return gate("o", memory) * evaluate(gates.activation, [memory]), memory
