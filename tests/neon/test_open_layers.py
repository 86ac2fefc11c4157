"""The layers other than products and windows, with open sizes. One program serves every shape."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.runtime import images
from armnn_tools.conformance import disagreement
from armnn_tools.conformance.cases import SMALL_CASES
from tests.neon.guards import guard_pages
from tests.neon.test_conformance import LEFT_TO_CPUREF
from tests.support.open_sizes import check_with_open_sizes, load_open, programs_made

_OTHERS = (
    "Conv",
    "Depthwise",
    "TransposeConv",
    "FullyConnected",
    "BatchMatMul",
    "Pooling",
    "Resize",
)
# The axis of a tensor's scales cannot be open, and only an input's is known to be one.
_NOT_OPENED = (*LEFT_TO_CPUREF, "Quantize/qint8/per axis", "Quantize/quint8/per axis")
# CpuAcc takes run-time weights only in a fixed shape.
_NOT_OPENED += tuple(
    f"{x}/float32/variable weights" for x in ("Convolution2d", "DepthwiseConvolution")
)
_OPENED = [case for case in SMALL_CASES if not case.name.startswith(_NOT_OPENED)]


@pytest.mark.parametrize(
    "case", [x for x in _OPENED if not x.name.startswith(_OTHERS)][::9], ids=str
)
def test_some_cases(case):
    check_with_open_sizes(case, "CpuAcc")


@pytest.mark.slow
@pytest.mark.parametrize("case", _OPENED, ids=str)
def test_every_case(case):
    check_with_open_sizes(case, "CpuAcc")


def check_over_shapes(draw, shapes, dtype, calls):
    """`shapes` have names for open sizes, and each call gives them values."""
    infos = [armnn.TensorInfo([x if type(x) is int else None for x in s], dtype) for s in shapes]
    random, last, kernel_counts = np.random.default_rng(0), [], set()

    def drawn(network, *inputs):
        """Sizes of one name become one size."""
        named = {name: n for s, x in zip(shapes, inputs) for name, n in zip(s, x.shape)}
        alike = [layers.Reshape(tuple(named[name] for name in s)) for s in shapes]
        results = draw(network, *map(network.add, alike, inputs))
        last.append(network.layers[-1])
        return results

    feeds = [
        [(random.random([call.get(x, x) for x in s]) * 4 - 1).astype(dtype) for s in shapes]
        for call in calls
    ]
    with load_open("CpuRef", drawn, *infos) as reference:
        expected = [list(reference.run(*arrays).values()) for arrays in feeds]
    with guard_pages(), programs_made() as programs, load_open("CpuAcc", drawn, *infos) as model:
        for call, arrays, wanted in zip(calls, feeds, expected):
            assert not disagreement(last[0], list(model.run(*arrays).values()), wanted), call
            kernel_counts.add(images.loaded_count())
    assert programs == [{}]
    assert len(kernel_counts) == 1


def _one(descriptor):
    return lambda network, *inputs: network.add_many(descriptor, *inputs)


def _repeat_heads(network, x):
    return network.add(layers.BroadcastTo((*x.shape[:2], 3, x.shape[3])), x)


def _add_constant(network, x):
    return network.add(layers.Addition(), x, np.arange(3).astype(x.dtype))


def _every_other(network, x):
    shape = (x.shape[0], x.shape[1] // 2)
    return network.add(layers.StridedSlice((0, 0), shape, (1, 2)), x)


def _backwards(network, x):
    return network.add(layers.StridedSlice((0, x.shape[1] - 1), x.shape, (1, -1)), x)


def _better_half(network, x):
    return network.add_many(layers.TopK(x.shape[1] // 2, axis=1), x)


def _noise(network, x):
    return network.add(
        layers.Random(x.shape, distribution="normal"), network.add(layers.Reduce("sum", (0, 1)), x)
    )


# For each: the network, the shapes of its inputs, their dtype, and the least size that it takes.
NETWORKS = {
    "mask": (_one(layers.Addition()), ["abc", ("a", 1, "c")], "float32", 0),
    "outer product": (_one(layers.Multiplication()), [("a", 1), (1, "b")], "int16", 0),
    "short rows": (_add_constant, [("a", "b", 3)], "float32", 0),
    "transpose": (_one(layers.Permute((0, 2, 1))), ["abc"], "float32", 0),
    "transpose bytes": (_one(layers.Permute((2, 1, 0))), ["abc"], "int8", 0),
    "channels first": (_one(layers.Permute((0, 2, 1))), [("a", "b", 3)], "int8", 0),
    "channels last": (_one(layers.Permute((0, 2, 1))), [("a", 3, "b")], "float32", 0),
    "heads": (_one(layers.Permute((0, 2, 1, 3))), [("a", "b", 3, 8)], "float32", 0),
    "keys": (_one(layers.Permute((0, 2, 1))), [("a", "b", 20)], "float32", 0),
    "pairs": (_one(layers.Permute((1, 0, 2))), [("a", "b", 2)], "int16", 0),
    "repeated heads": (_repeat_heads, [("a", "b", 1, "c")], "float32", 0),
    "cache": (_one(layers.Merger(axis=1)), [(2, "a", "c"), (2, "b", "c")], "int8", 0),
    "every other": (_every_other, ["ab"], "int64", 0),
    "backwards": (_backwards, ["ab"], "int16", 1),
    "padding": (_one(layers.Pad(((0, 0), (1, 2), (3, 0)))), ["abc"], "float32", 0),
    "sum of rows": (_one(layers.Reduce("sum", (2,))), ["abc"], "float32", 0),
    "sum of the ends": (_one(layers.Reduce("sum", (0, 2))), ["abc"], "int32", 0),
    "least of all": (_one(layers.Reduce("min", (0, 1, 2))), ["abc"], "float32", 0),
    "mean of columns": (_one(layers.Mean((1,))), ["abc"], "float32", 0),
    "argmax of rows": (_one(layers.ArgMinMax("max")), ["abc"], "int8", 1),
    "argmin of columns": (_one(layers.ArgMinMax("min", axis=1)), ["abc"], "float32", 1),
    "running sums": (_one(layers.CumulativeSum(axis=1, reverse=True)), ["abc"], "int32", 0),
    "softmax": (_one(layers.Softmax()), ["abc"], "float32", 0),
    "inner softmax": (_one(layers.LogSoftmax(axis=1)), ["abc"], "float32", 0),
    "normalization": (_one(layers.LayerNormalization()), ["ab", "b", "b"], "float32", 3),
    "top two": (_one(layers.TopK(2)), ["abc"], "float32", 2),
    "better half": (_better_half, ["abc"], "int8", 0),
    "non-zero": (_one(layers.NonZero()), ["abc"], "int32", 0),
    "unique": (_one(layers.Unique()), ["ab"], "int64", 0),
    "noise": (_noise, ["ab"], "int64", 0),
}


def calls_from(least):
    size = st.sampled_from([n for n in (0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 31, 33, 67) if n >= least])
    call = st.fixed_dictionaries(dict.fromkeys("abc", size))
    # In the first call, no two sizes are alike by chance.
    return st.lists(call, min_size=4, max_size=8).map(lambda x: [{"a": 5, "b": 6, "c": 9}, *x])


@pytest.mark.parametrize("name", NETWORKS)
@settings(max_examples=4, phases=[Phase.generate])
@given(st.data())
def test_a_sequence_of_shapes(name, data):
    draw, shapes, dtype, least = NETWORKS[name]
    check_over_shapes(draw, shapes, dtype, data.draw(calls_from(least)))


def test_no_index_points_into_an_empty_table():
    infos = armnn.TensorInfo((None, 40), "float32"), armnn.TensorInfo((None,), "int32")
    table, indices = np.ones((2, 40), np.float32), np.zeros(3, np.int32)
    with guard_pages(), load_open("CpuAcc", _one(layers.Gather()), *infos) as model:
        assert model.run(table, indices)["output0"].sum() == 120
        assert model.run(table[:0], indices[:0])["output0"].shape == (0, 40)
        with pytest.raises(armnn.InvalidArgumentException, match=r"0 is out of range .* size 0"):
            model.run(table[:0], indices)


RECURRENCES = {
    "lstm": (layers.Lstm(), [(21,), (21,)], [(84, 5), (84, 21), (84,)]),
    "lstm with all options": (
        layers.Lstm(peephole=True, layer_norm=True, projection=True, reverse=True, cell_clip=1),
        [(37,), (9,)],
        [(36, 5), (36, 37), (36,), (3, 9), (4, 9), (37, 9), (37,)],
    ),
    "gru": (layers.Gru(), [(19,)], [(57, 5), (57, 19), (57,), (57,)]),
    "linear gru": (
        layers.Gru(linear_before_reset=True, reverse=True),
        [(4,)],
        [(12, 5), (12, 4), (12,), (12,)],
    ),
    # Threads share the products of a single sequence of these.
    "large lstm": (layers.Lstm(reverse=True), [(190,)] * 2, [(760, 5), (760, 190), (760,)]),
    "large gru": (layers.Gru(), [(260,)], [(780, 5), (780, 260), (780,), (780,)]),
}


@pytest.mark.parametrize("name", RECURRENCES)
@pytest.mark.parametrize("weights_are_inputs", [False, True])
def test_a_recurrence_of_any_length_and_batch(name, weights_are_inputs):
    descriptor, states, parameters = RECURRENCES[name]
    random = np.random.default_rng(1)
    constants = [
        random.standard_normal(shape, np.float32) / max(8, shape[-1] / 8) for shape in parameters
    ]

    def draw(network, *inputs):
        operands, given = inputs[: 1 + len(states)], inputs[1 + len(states) :]
        varied = [network.add(layers.Multiplication(), x, y) for x, y in zip(given, constants)]
        return network.add_many(descriptor, *operands, *(varied or constants))

    shapes = [("a", "b", 5), *(("a", *x) for x in states), *parameters * weights_are_inputs]
    calls = [{"a": a, "b": b} for a, b in [(2, 3), (1, 1), (0, 4), (7, 2), (29, 5), (1, 40)]]
    check_over_shapes(draw, shapes, "float32", calls)
