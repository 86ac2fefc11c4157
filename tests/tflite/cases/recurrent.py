"""Recurrent operators. Every case runs twice, so their state is compared too."""

import itertools

import numpy as np

from tests.support.litert import computed, constant, options, variable

from .operands import NONE, RELU, RELU6, TANH, case, random, result
from .products import dynamic_range

BATCH, STEPS, FEATURES, CELLS, PROJECTED = 2, 5, 7, 6, 3
_seeds = itertools.count()


def weights(*shape, dtype="float32"):
    made = random(shape, dtype, -0.5, 0.5, seed=next(_seeds)).constant()
    return made.but(zero_point=0, data=np.maximum(made.data, -127)) if made.scale else made


def per_gate(cifg, *shape, count=4, dtype="float32"):
    return [None if cifg and gate == 0 else weights(*shape, dtype=dtype) for gate in range(count)]


def lstm_operands(cifg=False, peephole=False, projection=False, dtype="float32"):
    """The 17 parameters, and the two states."""
    outputs = PROJECTED if projection else CELLS
    parameters = [
        *per_gate(cifg, CELLS, FEATURES, dtype=dtype),
        *per_gate(cifg, CELLS, outputs, dtype=dtype),
        *(per_gate(cifg, CELLS, count=3, dtype=dtype) if peephole else [None] * 3),
        *per_gate(cifg, CELLS),
        weights(outputs, CELLS, dtype=dtype) if projection else None,
        weights(outputs) if projection and not cifg else None,
    ]
    return parameters, [variable((BATCH, outputs)), variable((BATCH, CELLS))]


def sequence(time_major, features=FEATURES, dtype="float32"):
    shape = (STEPS, BATCH, features) if time_major else (BATCH, STEPS, features)
    return random(shape, dtype, -1, 1.5, seed=next(_seeds))


def lstms():
    for number, flags in enumerate(itertools.product([False, True], repeat=4)):
        cifg, peephole, projection, layer_norm = flags
        parameters, state = lstm_operands(cifg, peephole, projection)
        rest = [*parameters, *state, *(per_gate(cifg, CELLS) if layer_norm else [])]
        fields = {
            "fusedActivationFunction": (TANH, TANH, RELU6)[number % 3],
            "cellClip": 0.4 * (number % 5 == 1),
            "projClip": 0.2 * (number % 4 == 2),
        }
        time_major = number % 3 == 1
        chosen = options("UnidirectionalSequenceLSTM", timeMajor=time_major, **fields)
        yield case("UNIDIRECTIONAL_SEQUENCE_LSTM", [sequence(time_major), *rest], result(), chosen)
        yield case("LSTM", [random((BATCH, FEATURES)), *rest], result(), options("LSTM", **fields))
    parameters, state = lstm_operands(peephole=True, projection=True, dtype="int8")
    chosen = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH)
    inputs = [sequence(False), *parameters, *state]
    yield dynamic_range(case("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, result(), chosen))


def integer_lstms():
    for cifg in False, True:
        x, hidden = sequence(False, dtype="int8"), result("int8", -0.8, 1)
        parameters, _ = lstm_operands(cifg, dtype="int8")
        for gate in range(cifg, 4):
            scale = x.scale * parameters[gate].scale
            parameters[11 + gate] = constant(parameters[11 + gate].data / scale, "int32", scale)
        state = [
            variable((BATCH, CELLS), "int8", hidden.scale, hidden.zero_point),
            variable((BATCH, CELLS), "int16", 2**-12),
        ]
        yield case(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [x, *parameters, *state, *[None] * 4],
            hidden,
            options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=7.0),
            intermediates=[*(computed("int16", 2**-12) for _ in range(4)), hidden.like()],
            steps=3,
        )


def rnn_operands(dtype="float32"):
    matrices = weights(CELLS, FEATURES, dtype=dtype), weights(CELLS, CELLS, dtype=dtype)
    return [*matrices, weights(CELLS), variable((BATCH, CELLS))]


def rnns():
    for function, time_major in (TANH, False), (RELU, True), (NONE, False):
        chosen = options("RNN", fusedActivationFunction=function)
        yield case("RNN", [random((BATCH, FEATURES)), *rnn_operands()], result(), chosen)
        chosen = options("SequenceRNN", fusedActivationFunction=function, timeMajor=time_major)
        inputs = [sequence(time_major), *rnn_operands()]
        yield case("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, result(), chosen)
    inputs = [random((BATCH, FEATURES)), *rnn_operands("int8")]
    yield dynamic_range(case("RNN", inputs, result(), options("RNN", fusedActivationFunction=TANH)))


def bidirectional():
    for time_major, merge, auxiliary in [
        (True, False, None),
        (False, False, None),  # Merged, LiteRT leaves all but the first of these sequences empty.
        (True, True, "with weights"),
        (True, False, "for the backward cell"),
    ]:
        fields = {"fusedActivationFunction": TANH, "timeMajor": time_major, "mergeOutputs": merge}
        x, outputs = sequence(time_major), [result() for _ in range(2 - merge)]
        second = sequence(time_major) if auxiliary else None
        extra = [
            weights(CELLS, FEATURES) if auxiliary == "with weights" else None for _ in range(8)
        ]
        inputs = [x, *rnn_operands(), *rnn_operands(), second, *extra[:2]]
        chosen = options("BidirectionalSequenceRNN", **fields)
        yield case("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, chosen)
        forward, forward_state = lstm_operands(peephole=merge)
        backward, backward_state = lstm_operands(peephole=merge)
        inputs = [x, *forward, *backward, *forward_state, *backward_state, second, *extra]
        chosen = options("BidirectionalSequenceLSTM", **fields)
        yield case("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, chosen)


def svdfs():
    for rank, memory, function in (1, 5, RELU), (2, 3, NONE), (3, 1, TANH):
        filters = CELLS * rank
        inputs = [random((BATCH, FEATURES)), weights(filters, FEATURES), weights(filters, memory)]
        inputs += weights(CELLS) if rank < 3 else None, variable((BATCH, filters * memory))
        yield case(
            "SVDF", inputs, result(), options("SVDF", rank=rank, fusedActivationFunction=function)
        )
    time, state = weights(12, 3, dtype="int16"), variable((BATCH, 36), "int16", 2**-11)
    scale = time.scale * state.scale
    bias = constant(weights(CELLS).data / scale, "int32", scale)
    time = time.but(data=random((12, 3), "int16", -0.5, 0.5).data)
    inputs = [
        random((BATCH, FEATURES), "int8"),
        weights(12, FEATURES, dtype="int8"),
        time,
        bias,
        state,
    ]
    chosen = options("SVDF", rank=2, fusedActivationFunction=RELU)
    yield case("SVDF", inputs, result("int8"), chosen, steps=1)


def cases():
    for family in lstms, integer_lstms, rnns, bidirectional, svdfs:
        yield from family()
