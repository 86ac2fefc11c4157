"""Whole models with loops and variables, and what becomes of a loop."""

import pickle

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.litert import (
    LiteRT,
    Operator,
    computed,
    constant,
    fed,
    options,
    steps_apart,
    write_model,
)
from tests.support.models import model_path
from tests.support.open_sizes import programs_made
from tests.tflite.cases import control
from tests.tflite.cases.control import Tape
from tests.tflite.cases.operands import random

BATCH, FEATURES, CELLS = 2, 3, 5


def only(outputs):
    (array,) = outputs.values()
    return array


def written(draw, *inputs):
    tape = Tape()
    outputs = draw(tape, *inputs)
    return write_model(*tape.operators, outputs=outputs if isinstance(outputs, list) else [outputs])


def assert_agrees(model, data, *arrays):
    for actual, expected in zip(
        model.run(*arrays).values(), LiteRT(data).run(*arrays), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(("name", "count"), [("keras3_lstm", 1), ("keras3_bilstm", 2)])
def test_keras_lstms_are_lstm_layers(backend, name, count):
    data = model_path(f"today/{name}.tflite").read_bytes()
    assert [layer.type for layer in armnn.parse(data).layers].count("Lstm") == count
    model = load_on(backend, data, alone=True)
    for seed in range(2):
        assert_agrees(model, data, random((1, 20, 8), seed=seed).data)


def test_a_streaming_model_keeps_its_variables(backend):
    data = model_path("today/wake_word_streaming_int8.tflite").read_bytes()
    model = load_on(backend, data)
    logits = next(x for x in armnn.parse(data).layers if x.type == "FullyConnected").name
    model = load_on(backend, data, alone=True, outputs=[*model.outputs, logits])
    oracle = LiteRT(data, keep_tensors=True)
    (index,) = (x["index"] for x in oracle.interpreter.get_tensor_details() if x["name"] == logits)
    frames = np.random.default_rng(0).integers(-128, 100, (30, 1, 3, 40), dtype=np.int8)
    expected = np.array([[*oracle.run(x), oracle.tensor(index)] for x in frames])
    assert len(np.unique(expected[:, 1])) > 10

    def stream(*callers):
        results = [[[*caller.run(x).values()] for caller in callers] for x in frames]
        return np.array(results).swapaxes(0, 1)

    (first,) = stream(model)
    assert steps_apart(first, expected) <= 2
    model.reset_state()
    with model.session() as session:
        for results in stream(model, session, pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(results, first)


def test_a_failed_run_leaves_the_variables(backend):
    def draw(tape, x, index):
        return tape.GATHER(control.accumulating(tape, x), index)

    data, (x, _) = written(draw, fed([1.0, 2.0]), fed(0))
    model = load_on(backend, data)
    earlier = [only(model.run(x, 0)) for _ in range(3)]
    with pytest.raises(armnn.InvalidArgumentException, match="out of range"):
        model.run(x, 7)
    assert [*earlier, only(model.run(x, 0))] == [3, 4, 5, 6]


class Cells(Tape):
    """Each cell takes a row and its states, and gives the new states, hidden first."""

    def dense(self, x, width, count=CELLS):
        seed = len(self.operators)
        weights, bias = (random(s, low=-1, high=1, seed=seed) for s in ((count, width), (count,)))
        return self.FULLY_CONNECTED(x, weights.constant(), bias.constant())

    def gate(self, x, h):
        return self.ADD(self.dense(x, FEATURES), self.dense(h, CELLS))

    def lstm(self, x, h, c, squash="TANH"):
        both = self.CONCATENATION(h, x, chosen=options("Concatenation", axis=1))
        sums = self.dense(both, CELLS + FEATURES, 4 * CELLS)
        g, o, i, f = self.SPLIT(1, sums, count=4, chosen=options("Split", numSplits=4))
        f = self.ADD(f, 1.0)
        c = self.ADD(self.MUL(self.TANH(g), self.LOGISTIC(i)), self.MUL(c, self.LOGISTIC(f)))
        return [self.MUL(getattr(self, squash)(c), self.LOGISTIC(o)), c]

    def keras_gru(self, x, h, _):
        z, r = (self.LOGISTIC(self.gate(x, h)) for _ in "zr")
        n = self.TANH(self.ADD(self.dense(x, FEATURES), self.MUL(r, self.dense(h, CELLS))))
        return [self.ADD(self.MUL(z, h), self.MUL(self.SUB(1.0, z), n)), _]

    def torch_gru(self, x, h, _):
        z, r = (self.LOGISTIC(self.gate(x, h)) for _ in "zr")
        n = self.TANH(self.ADD(self.MUL(self.dense(h, CELLS), r), self.dense(x, FEATURES)))
        return [self.ADD(self.MUL(self.SUB(h, n), z), n), _]

    def textbook_gru(self, x, h, _, whole=1.0):
        z, r = (self.LOGISTIC(self.gate(x, h)) for _ in "zr")
        n = self.TANH(self.gate(x, self.MUL(r, h)))
        return [self.ADD(self.MUL(self.SUB(whole, z), h), self.MUL(z, n)), _]

    def nearly_lstm(self, x, h, c):
        return self.lstm(x, h, c, "RELU")

    def nearly_gru(self, x, h, _):
        return self.textbook_gru(x, h, _, 0.9)

    def crossed_lstm(self, x, h, c):
        return self.lstm(x, h, c)[::-1]

    def rnn(self, x, h, _):
        return [self.TANH(self.gate(x, h)), _]


def spliced(tape, rows, row, time):
    """As the converter writes TensorListSetItem."""
    start, stop = (tape.RESHAPE(x, [1]) for x in (time, tape.ADD(time, 1)))
    part = rows.but(fields={"shapeSignature": [-1, BATCH, CELLS]})
    before = tape.SLICE(rows, [0, 0, 0], tape.CONCATENATION(start, [-1, -1]), like=part)
    after = tape.SLICE(rows, tape.CONCATENATION(stop, [0, 0]), [-1, -1, -1], like=part)
    return tape.CONCATENATION(before, row, after)


def updated(tape, rows, row, time):
    return tape.DYNAMIC_UPDATE_SLICE(rows, row, tape.CONCATENATION(tape.RESHAPE(time, [1]), [0, 0]))


def recurrence(cell, x, *, write=spliced, backwards=False):
    """A model of a WHILE over the first axis of `x`, which gives all that it carries."""

    def body(outer, i, steps, x, rows, h, c):
        tape = Cells()
        tape.operators = outer.operators
        time = tape.SUB(tape.SUB(steps, 1), i) if backwards else i
        h, c = getattr(tape, cell)(tape.GATHER(x, time, like=h), h, c)
        rows = write(tape, rows, tape.RESHAPE(h, [1, BATCH, CELLS]), time)
        return [tape.ADD(i, 1), steps, x, rows, h, c]

    def draw(tape):
        steps = tape.GATHER(tape.shape(x), 0)
        sizes = tape.CONCATENATION(tape.RESHAPE(steps, [1]), [BATCH, CELLS])
        rows = tape.FILL(sizes, 7.0, like=computed(shape=(1, BATCH, CELLS), fields=x.fields))
        states = (random((BATCH, CELLS), seed=seed).constant() for seed in (1, 2))
        values = constant(0), steps, x, rows, *states
        count, _, _, *results = tape.loop(lambda tape, i, n, *_: tape.less(i, n), body, *values)
        return [count, *results]

    return written(draw)[0]


def sequence(steps, **more):
    return random((steps, BATCH, FEATURES)).but(**more)


def layer_types(data):
    return {layer.type for layer in armnn.parse(data).layers}


@pytest.mark.parametrize(
    ("cell", "layer_type", "form"),
    [
        ("lstm", "Lstm", {}),
        ("lstm", "Lstm", {"write": updated, "backwards": True}),
        ("keras_gru", "Gru", {"backwards": True}),
        ("torch_gru", "Gru", {"write": updated}),
        ("textbook_gru", "Gru", {}),
    ],
)
def test_a_cell_becomes_its_layer_for_any_length(backend, cell, layer_type, form):
    assert layer_type in layer_types(recurrence(cell, sequence(3000), **form))
    data = recurrence(cell, sequence(1, fields={"shapeSignature": [-1, BATCH, FEATURES]}), **form)
    model = load_on(backend, data)
    with programs_made() as programs:
        for steps in 4, 1, 7:
            assert_agrees(model, data, sequence(steps).data)
            assert layer_type in {place.type for place in model.placement}
    assert programs == []
    if "write" not in form:  # LiteRT checks an update that is never made.
        assert_agrees(model, data, sequence(0).data)


@pytest.mark.parametrize("cell", ["rnn", "nearly_lstm", "nearly_gru", "crossed_lstm"])
def test_another_short_loop_becomes_plain_layers(backend, cell):
    data = recurrence(cell, x := sequence(6), backwards=cell == "nearly_gru")
    assert layer_types(data).isdisjoint({"Loop", "Lstm", "Gru"})
    model = load_on(backend, data, alone=True)
    assert_agrees(model, data, x.data)
    assert "Gather" not in {place.type for place in model.placement}
    joins = [place.layer for place in model.placement if place.type == "Merger"]
    assert sum(layer.output.info.rank == 3 for layer in joins) <= 2


@pytest.mark.parametrize("write", [spliced, updated])
def test_a_loop_of_open_length_needs_one_program(backend, write):
    x = sequence(1, fields={"shapeSignature": [-1, BATCH, FEATURES]})
    data = recurrence("rnn", x, write=write)
    with programs_made() as programs:
        model = load_on(backend, data)
        for steps in 3, 1, 5:
            assert_agrees(model, data, sequence(steps).data)
    assert programs == [{}]
    if write is spliced:
        assert_agrees(model, data, sequence(0).data)


@pytest.mark.parametrize(
    ("first", "step", "limit", "comparison"),
    [
        (0, 1, 0, "LESS"),
        (2, 3, 11, "LESS"),
        (2, 3, 11, "LESS_EQUAL"),
        (9, -2, 0, "GREATER"),
        (9, -2, 1, "GREATER_EQUAL"),
        (0, 2, 6, "NOT_EQUAL"),
    ],
)
def test_counters_of_any_direction(first, step, limit, comparison):
    def test(tape, i, *_):
        return getattr(tape, comparison)(i, limit, like=computed(bool))

    def body(tape, i, doubling, x):
        return [tape.ADD(i, step), tape.MUL(doubling, 2), tape.ADD(x, tape.CAST(i, like=x))]

    data, feeds = written(Tape.loop, test, body, constant(first), constant(1), random((3,)))
    assert_agrees(load_on("CpuRef", data), data, *feeds)
    assert ("Loop" in layer_types(data)) == (comparison == "NOT_EQUAL")


def test_sizes_from_data_need_one_program(backend):
    def draw(tape, x, threshold):
        kept = control.masked(tape, x, threshold)
        count = tape.SUM(tape.CAST(tape.less(threshold, x), like=computed("int32")), [0, 1])
        rows = tape.RESHAPE(kept, tape.PACK(count, 1, chosen=options("Pack", valuesCount=2)))
        return [tape.MUL(rows, tape.CAST(tape.RANGE(0, count, 1), like=x))]

    data, (_, x) = written(draw, random((4, 5)), fed(0.0))
    with programs_made() as programs:
        model = load_on(backend, data)
        for threshold in 0, 3, -9, 9, 1:
            assert_agrees(model, data, np.float32(threshold).reshape(()), x)
    assert programs == [{}]


def test_a_rank_may_follow_from_a_small_input():
    data, _ = written(
        lambda tape, x, shape: tape.SQUEEZE(tape.RESHAPE(x, shape)), random((6,)), fed([2, 3])
    )
    model = load_on("CpuRef", data)
    for shape in [2, 3], [1, 6], [-1, 2]:
        assert_agrees(model, data, random((6,)).data, np.int32(shape))


def test_a_branch_initializes_a_variable_when_it_is_first_taken(backend):
    data, (_, x) = written(control.initialized_in_a_branch, fed(True), random((2, 3)))
    model, oracle = load_on(backend, data), LiteRT(data)
    for taken in map(np.array, [False, True, True, False, True]):
        np.testing.assert_array_equal(only(model.run(taken, x)), oracle.run(taken, x)[0])


def test_a_variable_without_a_seed_is_drawn_once_for_each_start(backend):
    data, (x,) = written(control.drawn_once("RANDOM_UNIFORM"), fed(np.zeros((2, 3), "f")))
    model = load_on(backend, data)
    first = only(model.run(x))
    assert len(np.unique(first)) == 6 and 0 <= first.min() <= first.max() < 1
    np.testing.assert_array_equal(only(model.run(x)), first)
    model.reset_state()
    assert not np.isin(only(model.run(x)), first).any()


def test_an_endless_loop_is_ended():
    data, feeds = written(control.until_large, fed([[-0.0]]))
    model = load_on("CpuRef", data, limits=armnn.Limits(max_iterations=50))
    with pytest.raises(armnn.RuntimeException, match="not ended after 50 iterations"):
        model.run(*feeds)


def shrinking_variable(tape, x):
    tape.initialize(total=x)
    total = tape.handle("total")
    tape.assign(total, tape.SLICE(value := tape.READ_VARIABLE(total, like=x), [0], [1]))
    return tape.ADD(value, x)


def recursive(tape, x):
    chosen = options("If", thenSubgraphIndex=0, elseSubgraphIndex=0)
    tape.operators.append(Operator("IF", [constant(True), x], [y := computed()], chosen))
    return y


BROKEN = {
    "cannot be float32.1. in the next run": shrinking_variable,
    "max_nesting": recursive,
    "not the handle of a variable": lambda tape, x: tape.READ_VARIABLE(x),
    "cannot be an output": lambda tape, x: tape.handle("total"),
    "must be one bool": lambda tape, x: tape.loop(lambda _, x: x, lambda t, x: t.NEG(x), x),
    "do not fit those of its subgraphs": lambda tape, x: tape.branch(
        fed(True), lambda tape, x: [x], lambda tape, x: [x, x], x
    ),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_what_cannot_run_fails_at_load(cause):
    with pytest.raises(armnn.ArmnnException, match=cause):
        load_on("CpuRef", written(BROKEN[cause], random((2,)))[0])
