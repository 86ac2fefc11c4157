"""The recurrences of LSTM and GRU. A task takes a band of the batch's sequences through all times.

The inputs come already multiplied by their weights, as [sequence, time, gate, cell].
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.grid import Vectors, ladder
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.normalization import Reader, moments
from armnn_neon.kernels.programs import Stream
from armnn_neon.kernels.reduction import task_rows
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    branch,
    clamp,
    constant,
    covering,
    instruction_set,
    loop,
    multiply_add,
    select,
    transcendental,
    when,
)

PANEL_REGISTERS = 4
SEQUENCES_AT_ONCE = 3
"""Their sums, their values and one register of weights fill 16 registers."""
_LAYER_NORM_EPSILON = 1e-8


class Sequences(NamedTuple):
    """The batch. Each scratch array has a row of `pitch` values for each sequence of a band."""

    total: Any
    band: Any
    steps: Any
    pitch: Any
    reverse: Any

    def count_of(self, task: Value) -> Value:
        return at_most(self.band, self.total - task * self.band)

    def rows(self, task: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over the task's sequences: the number of each, and its offset in scratch."""
        for row in loop(self.count_of(task), nonempty=True):
            yield task * self.band + row, row * self.pitch

    def times(self, task: Value, step: Value) -> Iterator[tuple[Value, Value]]:
        """As `rows`, with the position of this step among all the times of the batch."""
        time = select(self.reverse, self.steps - 1 - step, step)
        for sequence, offset in self.rows(task):
            yield sequence * self.steps + time, offset


class Matrix(NamedTuple):
    """Weights as [panel, depth, lane], with the last panel padded, and the place for a product."""

    data: Any
    panels: Any
    """0 if an earlier step has written the product."""
    depth: Any
    sums: Any

    def multiply(self, task: Value, step: Value, batch: Sequences, values: Pointer) -> None:
        """Write the product with each row of `values` to that row of `sums`.

        Every other step takes the panels backwards, to begin with those that the cache still has.
        """
        width, count = PANEL_REGISTERS * instruction_set().lanes, batch.count_of(task)
        grouped = count - count % SEQUENCES_AT_ONCE
        for number in loop(self.panels):
            panel = select((step & 1).equals(0), number, self.panels - 1 - number)
            weights = self.data + panel * self.depth * width
            for size, start, stop in (SEQUENCES_AT_ONCE, 0, grouped), (1, grouped, count):
                for first in loop(stop, start=start, step=size):
                    offsets = [(first + row) * batch.pitch for row in range(size)]
                    targets = [self.sums + offset + panel * width for offset in offsets]
                    _multiply_panel(weights, self.depth, [values + x for x in offsets], targets)


@exact_kernel
def multiply_state(task: Value, weights: Matrix, state: Pointer, band: Value) -> None:
    """A `band` of the panels of a product with a single sequence's state."""
    width = PANEL_REGISTERS * instruction_set().lanes
    for panel in task_rows(task, weights.panels, band):
        source, target = weights.data + panel * weights.depth * width, weights.sums + panel * width
        _multiply_panel(source, weights.depth, [state], [target])


def _multiply_panel(
    weights: Pointer, depth: Value, rows: Sequence[Pointer], targets: Sequence[Pointer]
) -> None:
    """A single row has separate sums for even and odd depths, to hide the additions' latency."""
    lanes, chains = instruction_set().lanes, 2 if len(rows) == 1 else 1
    zero = constant(0, np.float32, lanes)
    sums = [[[Variable(zero) for _ in rows] for _ in range(PANEL_REGISTERS)] for _ in range(chains)]

    def add(chain: int, index: Value) -> None:
        values = [row[index].splat(lanes) for row in rows]
        for register, totals in enumerate(sums[chain]):
            line = (weights + (index * PANEL_REGISTERS + register) * lanes).load(lanes)
            for total, value in zip(totals, values):
                total.value = multiply_add(value, line, total.value)

    for first in loop(depth - (chains - 1), step=chains):
        for chain in range(chains):
            add(chain, first + chain)
    if chains == 2:
        with when((depth & 1).equals(1)):
            add(0, depth - 1)
    for row, target in enumerate(targets):
        for register in range(PANEL_REGISTERS):
            total, *others = (chain[register][row].value for chain in sums)
            (target + register * lanes).store(sum(others, total))


class State(NamedTuple):
    """The hidden or the cell state."""

    initial: Any
    final: Any
    limit: Any
    rounding: Any
    """From a new value within the limit to the one that the state's tensor can hold."""
    size: Any
    vectors: Any
    scratch: tuple[Any, Any]
    """The real values, before even steps and before odd ones."""

    def held(self, value: Value) -> Value:
        rounded: Value = self.rounding.apply(clamp(value, -self.limit, self.limit))
        return rounded

    def before(self, step: Value) -> Pointer:
        even, odd = (x.address for x in self.scratch)
        return Pointer.at(select((step & 1).equals(0), even, odd), np.float32)

    def load(self, task: Value, batch: Sequences) -> None:
        for sequence, row in batch.rows(task):
            for start, lanes in self.vectors.blocks(self.size):
                values = self.initial.read(sequence * self.size + start, lanes)
                (self.scratch[0] + row + start).store(values)

    def store(self, task: Value, batch: Sequences) -> None:
        for sequence, row in batch.rows(task):
            for start, lanes in self.vectors.blocks(self.size):
                values = (self.before(batch.steps) + row + start).load(lanes)
                self.final.write(sequence * self.size + start, values)


def state_vectors() -> Vectors:
    return ladder(instruction_set().lanes)


def _sigmoid(x: Value) -> Value:
    return 1 / (1 + transcendental.exp(-x))


class Activation(NamedTuple):
    """tanh, the sigmoid, or else a clamp."""

    is_tanh: Any
    is_sigmoid: Any
    low: Any
    high: Any

    def apply(self, x: Value) -> Value:
        result = Variable(clamp(x, self.low, self.high))
        for applies, function in (self.is_tanh, transcendental.tanh), (self.is_sigmoid, _sigmoid):
            with when(applies):
                result.value = function(x)
        return result.value


class LstmGates(NamedTuple):
    """What turns products into the input, forget, cell and output gates."""

    is_coupled: Any
    """Whether there is no input gate."""
    activation: Activation
    has_peepholes: Any
    peepholes: Any
    has_norms: Any
    norms: Any
    bias: Any
    """What is added after a normalization."""

    def position(self, name: str, names: str = "ifco") -> Value:
        """A missing input gate has that of the forget gate."""
        return at_least(names.index(name) - self.is_coupled.to(np.int64), 0)

    def reader(
        self, name: str, products: Sequence[Pointer], memory: Pointer, cells: Value, lanes: int
    ) -> Reader:
        """One gate of one sequence, from the products of its input and its hidden state."""
        offset = self.position(name) * cells

        def total(start: Value) -> Value:
            given, recalled = ((x + offset + start).load(lanes) for x in products)
            value = Variable(given + recalled)
            if name != "c":
                with when(self.has_peepholes):
                    weights = (self.peepholes + self.position(name, "ifo") * cells + start).load(
                        lanes
                    )
                    value.value = multiply_add((memory + start).load(lanes), weights, value.value)
            return value.value

        mean, factor = (Variable(constant(0, np.float32)) for _ in range(2))
        with when(self.has_norms):
            mean.value, factor.value = moments(total, cells, lanes, _LAYER_NORM_EPSILON)

        def gate(start: Value) -> Value:
            value = Variable(total(start))
            with when(self.has_norms):
                scale, shift = ((x + offset + start).load(lanes) for x in (self.norms, self.bias))
                value.value = multiply_add((value.value - mean.value) * factor.value, scale, shift)
            return self.activation.apply(value.value) if name == "c" else _sigmoid(value.value)

        return gate


class Projection(NamedTuple):
    applies: Any
    weights: Matrix
    bias: Any
    scratch: Any
    """The cells' outputs."""


@exact_kernel
def lstm(
    task: Value,
    batch: Sequences,
    inputs: Pointer,
    target: Stream,
    hidden: State,
    cell: State,
    weights: Matrix,
    gates: LstmGates,
    projection: Projection,
) -> None:
    def emit(step: Value, time: Value, row: Value, start: Value, values: Value) -> None:
        values = hidden.held(values)
        (hidden.before(step + 1) + row + start).store(values)
        target.write(time * hidden.size + start, values)

    for state in hidden, cell:
        state.load(task, batch)
    for step in loop(batch.steps):
        weights.multiply(task, step, batch, hidden.before(step))
        for time, row in batch.times(task, step):
            products = inputs + time * (gates.position("o") + 1) * cell.size, weights.sums + row
            for start, output in _advance(gates, products, cell, step, row):
                for is_projected in branch(projection.applies):
                    if is_projected:
                        (projection.scratch + row + start).store(output)
                    else:
                        emit(step, time, row, start, output)
        with when(projection.applies):
            projection.weights.multiply(task, step, batch, projection.scratch)
            for time, row in batch.times(task, step):
                for start, lanes in hidden.vectors.blocks(hidden.size):
                    terms = projection.weights.sums + row, projection.bias
                    product, bias = ((x + start).load(lanes) for x in terms)
                    emit(step, time, row, start, product + bias)
    for state in hidden, cell:
        state.store(task, batch)


def _advance(
    gates: LstmGates, products: Sequence[Pointer], cell: State, step: Value, row: Value
) -> Iterator[tuple[Value, Value]]:
    """Write one sequence's next cell state, then loop over the vectors of the cells' outputs."""
    old, new = cell.before(step) + row, cell.before(step + 1) + row
    for lanes in cell.vectors.widths(cell.size):
        early = {x: gates.reader(x, products, old, cell.size, lanes) for x in "ifc"}
        for start in covering(cell.size, lanes):
            keep = early["f"](start)
            admit = select(gates.is_coupled, 1 - keep, early["i"](start))
            memory = keep * (old + start).load(lanes) + admit * early["c"](start)
            (new + start).store(cell.held(memory))
        output = gates.reader("o", products, new, cell.size, lanes)
        for start in covering(cell.size, lanes):
            yield start, output(start) * gates.activation.apply((new + start).load(lanes))


@exact_kernel
def gru(
    task: Value,
    batch: Sequences,
    inputs: Pointer,
    target: Stream,
    hidden: State,
    gates: Matrix,
    candidate: Matrix,
    bias: Pointer,
    *,
    linear_before_reset: bool,
) -> None:
    """The weights are those of the update and reset `gates`, and those of the `candidate` state."""
    cells = hidden.size

    def gate(number: int, time: Value, row: Value, start: Value, lanes: int) -> Value:
        terms = inputs + time * 3 * cells, gates.sums + row, bias
        given, recalled, shift = ((x + number * cells + start).load(lanes) for x in terms)
        return _sigmoid(given + recalled + shift)

    hidden.load(task, batch)
    for step in loop(batch.steps):
        old, new = hidden.before(step), hidden.before(step + 1)
        gates.multiply(task, step, batch, old)
        if not linear_before_reset:
            for time, row in batch.times(task, step):
                for start, lanes in hidden.vectors.blocks(cells):
                    state = (old + row + start).load(lanes)
                    (new + row + start).store(state * gate(1, time, row, start, lanes))
        candidate.multiply(task, step, batch, old if linear_before_reset else new)
        for time, row in batch.times(task, step):
            for start, lanes in hidden.vectors.blocks(cells):
                products = inputs + (time * 3 + 2) * cells, candidate.sums + row
                terms = *products, bias + 2 * cells, old + row
                given, recalled, shift, state = ((x + start).load(lanes) for x in terms)
                recalled += shift
                if linear_before_reset:
                    recalled *= gate(1, time, row, start, lanes)
                fresh = transcendental.tanh(given + recalled)
                state = multiply_add(gate(0, time, row, start, lanes), state - fresh, fresh)
                (new + row + start).store(state)
                target.write(time * cells + start, state)
    hidden.store(task, batch)
