"""The layers other than products against CpuRef, over the shapes that choose their kernels."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_tools.conformance import Case
from tests.neon.guards import check_guarded
from tests.support.backends import load_on

sizes = st.sampled_from([1, 2, 3, 4, 5, 8, 13, 21, 32, 70])
shapes = st.lists(sizes, min_size=1, max_size=4).filter(lambda shape: math.prod(shape) < 200_000)
real_kinds = st.sampled_from(["float32", "qint8"])
plain_kinds = st.sampled_from(["uint8", "int16", "float32", "int64"])
few = settings(max_examples=20)


def check(draw):
    result = check_guarded(Case("drawn", draw))
    assert result.status == "passed", result.detail


def axis_of(data, shape):
    return data.draw(st.integers(0, len(shape) - 1))


@given(shapes, plain_kinds, st.data())
def test_permute(shape, kind, data):
    order = tuple(data.draw(st.permutations(range(len(shape)))))
    assume(order != tuple(sorted(order)))
    check(lambda sketch: sketch.add(layers.Permute(order), sketch.data(shape, kind, 0, 25)))


@pytest.mark.parametrize("kind", ["uint8", "float32"])
@pytest.mark.parametrize("shape", [(2, 9001), (3, 9001), (9001, 3), (301, 203), (67, 1501)])
def test_large_transpose(shape, kind):
    check(lambda sketch: sketch.add(layers.Permute((1, 0)), sketch.data(shape, kind, 0, 25)))


@few
@given(shapes, plain_kinds, st.data())
def test_slice(shape, kind, data):
    steps = st.sampled_from([1, 1, -1, 2, -3])
    parts = [slice(data.draw(st.integers(0, size - 1)), None, data.draw(steps)) for size in shape]
    descriptor = layers.StridedSlice.of(shape, *parts)
    assume(descriptor.shape != tuple(shape))
    check(lambda sketch: sketch.add(descriptor, sketch.data(shape, kind, 0, 25)))


def test_merged_parts_may_repeat_and_be_outputs():
    def draw(sketch):
        x = sketch.data((1, 40), "float32")
        y = sketch.add(layers.Negate(), x)
        head, tail = sketch.add_many(layers.Splitter((15, 25)), y)
        merged = sketch.add(layers.Merger(), y, x, tail, y)
        return y, head, merged, sketch.add(layers.Pad(((0, 0), (2, 3))), merged)

    check(draw)


@few
@given(shapes, real_kinds, st.booleans(), st.data())
def test_broadcast(shape, kind, constant, data):
    other = [size if data.draw(st.booleans()) else 1 for size in shape]

    def draw(sketch):
        x, y = (
            sketch.data(shape, kind),
            (sketch.parameter if constant else sketch.data)(other, kind),
        )
        return sketch.rescaled(layers.Subtraction(), y, x)

    check(draw)


@few
@given(shapes, real_kinds, st.sampled_from(["mean", "max"]), st.data())
def test_reduction(shape, kind, function, data):
    axes = tuple(sorted(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))))
    if function == "mean":
        check(lambda sketch: sketch.rescaled(layers.Mean(axes), sketch.data(shape, kind)))
    else:
        check(lambda sketch: sketch.add(layers.Reduce("max", axes), sketch.data(shape, kind)))


@pytest.mark.parametrize("shape", [(2, 70, 3), (2, 72, 520)])
def test_reduction_in_stages(shape):
    check(lambda sketch: sketch.rescaled(layers.Mean((1,)), sketch.data(shape, "qint8")))


@pytest.mark.parametrize("shape", [(1, 3_000_000, 1), (1, 500_000, 4)])
def test_long_sums_do_not_drift(shape):
    network = armnn.Network()
    network.output("y", network.add(layers.Mean((1,)), network.input("x", shape)))
    mean = load_on("CpuAcc", network, alone=True).run(np.full(shape, 0.1, np.float32))["y"]
    np.testing.assert_allclose(mean, 0.1, rtol=2e-5)


@few
@given(
    shapes,
    st.sampled_from(["float32", "uint8", "int8"]),
    st.sampled_from(["min", "max"]),
    st.data(),
)
def test_arg_min_max_takes_the_first_tie_or_nan(shape, dtype, function, data):
    descriptor = layers.ArgMinMax(function, axis=axis_of(data, shape))
    choices = [1, 2, 3, 4, 200] * 20 + ([np.nan, np.inf, -np.inf] if dtype == "float32" else [])
    values = np.random.default_rng(0).choice(choices, shape).astype(dtype)
    check(lambda sketch: sketch.add(descriptor, sketch.given(values, dtype)))


@few
@given(shapes, real_kinds, st.data())
def test_softmax(shape, kind, data):
    descriptor = layers.Softmax(axis=axis_of(data, shape), beta=0.7)
    check(lambda sketch: sketch.rescaled(descriptor, sketch.data(shape, kind), low=0, high=1))


@given(sizes, real_kinds, st.sampled_from(["max", "average"]), st.data())
def test_pooling(channels, kind, function, data):
    pair = st.tuples(st.integers(1, 4), st.integers(1, 4))
    size = data.draw(pair | st.just((7, 6)))
    strides, dilations = (data.draw(st.just((1, 1)) | pair) for _ in range(2))
    padding = tuple(tuple(side - 1 for side in data.draw(pair)) for _ in range(2))
    window = layers.Pooling2d(function, size, strides=strides, dilations=dilations, padding=padding)
    check(lambda sketch: sketch.add(window, sketch.data((2, 25, 23, channels), kind)))


@few
@given(st.lists(sizes, min_size=5, max_size=5), real_kinds, st.booleans())
def test_resize(lengths, kind, half_pixel):
    descriptor = layers.ResizeBilinear(tuple(lengths[3:]), half_pixel_centers=half_pixel)
    check(lambda sketch: sketch.add(descriptor, sketch.data((2, *lengths[:3]), kind)))


@few
@given(shapes, plain_kinds, sizes, st.data())
def test_gather(shape, kind, count, data):
    axis = axis_of(data, shape)
    batch_dims = data.draw(st.integers(0, axis))
    indices = np.random.default_rng(0).integers(
        -shape[axis], shape[axis], (*shape[:batch_dims], count)
    )
    descriptor = layers.Gather(axis=axis, batch_dims=batch_dims)
    check(lambda s: s.add(descriptor, s.data(shape, kind, 0, 25), s.given(indices, "int32")))


@pytest.mark.parametrize("index", [3, -4, 2**63 - 1, -(2**63)])
def test_a_bad_index_is_named_and_leaves_the_model_usable(index):
    network = armnn.Network()
    table, indices = np.array([5, 6, 7], np.float32), network.input("i", (2,), np.int64)
    network.output("y", network.add(layers.Gather(), table, indices, name="words"))
    model = load_on("CpuAcc", network, alone=True)
    for run in model.run, model.profile:
        with pytest.raises(armnn.InvalidArgumentException, match=f'"words": index {index} .* 3'):
            run(np.array([0, index]))
    assert model.run(np.array([-1, 0]))["y"].tolist() == [7, 5]


def test_blocks_that_are_nearly_alike_keep_their_own_constants_and_inputs():
    """Steps are copied from one block to the next, where that is right."""
    random, network = np.random.default_rng(0), armnn.Network()
    x = network.input("x", (6, 200))
    for block in range(6):
        scale, row = np.float32(block // 2), random.standard_normal(200, np.float32)
        y = network.add(layers.RmsNormalization(), x, row)
        halves = network.add_many(layers.Splitter((100, 100)), y)
        z = network.add(layers.Subtraction(), *halves[:: 1 if block % 2 else -1])
        network.output(f"z{block}", network.add(layers.Multiplication(), z, scale))
        x = network.add(layers.Addition(), x, network.add(layers.Multiplication(), y, row))
    values = random.standard_normal((6, 200), np.float32)
    ours, theirs = (load_on(name, network, alone=True).run(values) for name in ("CpuAcc", "CpuRef"))
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, atol=1e-4)


def test_a_float32_past_meets_float16_keys():
    random, network = np.random.default_rng(0), armnn.Network()
    new = {name: np.float16(random.standard_normal((1, 2, 2, 16))) for name in "qkv"}
    past = {name: random.standard_normal((1, 2, 5, 16), np.float32) for name in "KV"}
    inputs = [network.input(name, x.shape, x.dtype) for name, x in (new | past).items()]
    network.output("y", network.add(layers.Attention(0.25, past=5), *inputs))
    ours, theirs = (load_on(x, network, alone=True).run(new | past) for x in ("CpuAcc", "CpuRef"))
    np.testing.assert_allclose(ours["y"], theirs["y"], atol=2e-3)
