"""Each pass makes the simplification that it is for, and keeps the result."""

import math

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.direct import run_directly

RANDOM = np.random.default_rng(0)
TO_LAST, TO_FIRST = layers.Permute((0, 2, 3, 1)), layers.Permute((0, 3, 1, 2))


def values(*shape):
    return RANDOM.uniform(0.5, 1.5, shape).astype(np.float32)


def simplified(build, **options):
    """The layers that are left of `build(add, x)`, by type or activation function."""
    network = armnn.Network()
    network.output("y", build(network.add, network.input("x", (2, 6, 6, 6))))
    model, x = load_on("CpuRef", network, **options), 4 * values(2, 6, 6, 6) - 4
    np.testing.assert_allclose(
        model.run(x)["y"], run_directly(network, x)["y"], rtol=1e-4, atol=1e-4
    )
    return [getattr(place.layer.descriptor, "function", place.type) for place in model.placement]


def convolution(add, x):
    return add(layers.Convolution2d(), x, values(6, 1, 1, 6) - 1)


def channels_first_convolution(add, x):
    return add(TO_FIRST, convolution(add, add(TO_LAST, x)))


def test_dead_layers_and_no_ops_go():
    def build(add, x):
        add(layers.Exp(), x)
        x = add(layers.MemCopy(), add(layers.Multiplication(), add(layers.Abs(), x), 1))
        return add(layers.Reshape((2, -1)), add(layers.Reshape((-1,)), x))

    assert simplified(build) == ["Abs", "Reshape"]


def test_padding_normalization_and_constants_fold_into_a_convolution():
    def build(add, x):
        x = convolution(add, add(layers.Pad(((0, 0), (1, 2), (0, 1), (0, 0))), x))
        x = add(layers.BatchNormalization(), x, *(values(6) for _ in range(4)))
        return add(layers.Subtraction(), values(1, 6), add(layers.Division(), x, 3))

    assert simplified(build) == ["Convolution2d"]


@pytest.mark.parametrize(
    ("padding", "crops", "left"),
    [
        (((2, 2), (3, 3)), ((0, 0), (0, 0)), 1),
        (((2, 4), (0, 6)), ((0, 2), (0, 3)), 1),
        (((0, 0), (3, 3)), ((1, 0), (0, 0)), 3),
    ],
)
def test_a_convolution_between_space_and_batch_becomes_a_dilated_one(padding, crops, left):
    def build(add, x):
        x = add(layers.SpaceToBatchNd((2, 3), padding), x)
        x = add(layers.DepthwiseConvolution(), x, values(3, 2, 6))
        return add(layers.BatchToSpaceNd((2, 3), crops), x)

    assert len(simplified(build)) == left


def test_a_result_that_is_needed_twice_is_not_folded():
    def build(add, x):
        y = convolution(add, x)
        return add(layers.Maximum(), y, add(layers.Multiplication(), y, 2))

    assert simplified(build) == ["Convolution2d", "Multiplication", "Maximum"]


def test_a_hinted_layer_is_not_folded():
    def build(add, x):
        return add(layers.Addition(), convolution(add, x), 2, name="mine")

    assert simplified(build, hints={"mine": "CpuRef"}) == ["Convolution2d", "Addition"]


def test_permutes_stay_only_at_the_edges():
    def build(add, x):
        y = add(layers.Activation("relu"), channels_first_convolution(add, x))
        y = add(layers.Multiplication(), y, add(layers.Mean((2, 3), keep_dims=True), y))
        return channels_first_convolution(add, add(layers.Addition(), y, x))

    assert [i for i, name in enumerate(simplified(build)) if name == "Permute"] == [0, 7]


def test_a_channel_shuffle_takes_one_permute():
    def build(add, x):
        y = add(layers.Reshape((2, 2, 3, 6, 6)), add(TO_FIRST, convolution(add, x)))
        y = add(layers.Reshape((2, 6, 6, 6)), add(layers.Permute((0, 2, 1, 3, 4)), y))
        return convolution(add, add(TO_LAST, y))

    assert simplified(build).count("Permute") == 1


@pytest.mark.parametrize("keep_dims", [True, False])
def test_layer_normalization_is_recognised_only_when_it_is_one(keep_dims):
    def build(add, x):
        x = add(layers.Reshape((2, 6, 6, 6)), x) if keep_dims else add(layers.Mean((0,)), x)
        mean = layers.Mean((-1,), keep_dims=keep_dims)
        centred = add(layers.Subtraction(), x, add(mean, x))
        variance = add(mean, add(layers.Power(), centred, 2))
        y = add(
            layers.Division(), centred, add(layers.Sqrt(), add(layers.Addition(), variance, 1e-3))
        )
        return add(layers.Addition(), add(layers.Multiplication(), y, values(6)), values(6))

    assert (simplified(build) == ["LayerNormalization"]) is keep_dims


def tanh_gate(add, x):
    cubic = add(
        layers.Addition(), x, add(layers.Multiplication(), add(layers.Power(), x, 3), 0.044715)
    )
    inner = add(layers.Multiplication(), cubic, math.sqrt(2 / math.pi))
    return add(layers.Addition(), add(layers.Activation("tanh"), inner), 1)


GATES = {
    "gelu_tanh": (0.5, tanh_gate),
    "silu": (1, lambda add, x: add(layers.Activation("sigmoid"), x)),
    "hard_swish": (
        1 / 6,
        lambda add, x: add(layers.Activation("relu6"), add(layers.Addition(), x, 3)),
    ),
    "gelu": (
        0.5,
        lambda add, x: add(
            layers.Addition(), 1, add(layers.Erf(), add(layers.Division(), x, math.sqrt(2)))
        ),
    ),
}


@pytest.mark.parametrize("scaled", ["product", "x", "gate"])
@pytest.mark.parametrize("name", GATES)
def test_gated_activations_are_recognised_in_any_bracketing(name, scaled):
    def build(add, x, factor=GATES[name][0]):
        def scale(part, y):
            return add(layers.Multiplication(), y, factor) if part == scaled else y

        product = add(layers.Multiplication(), scale("gate", GATES[name][1](add, x)), scale("x", x))
        return scale("product", product)

    assert simplified(build) == [name]
    assert simplified(lambda add, x: build(add, x, 0.51)) != [name]


def test_elementwise_layers_come_straight_after_a_convolution_of_one_row():
    def build(add, x):
        rows = add(layers.Reshape((2, 36, 6)), x)
        y = add(layers.Reshape((2, 36, 6)), convolution(add, add(layers.Reshape((2, 1, 36, 6)), x)))
        y = add(layers.Maximum(), add(layers.Addition(), y, rows), values(2, 1, 6))
        return add(layers.Activation("tanh"), y)

    left = simplified(build)
    assert [x for x in left[:-1] if x != "Reshape"] == [
        "Convolution2d",
        "Addition",
        "Maximum",
        "tanh",
    ]
    assert left[-4:] == ["Addition", "Maximum", "tanh", "Reshape"]


@pytest.mark.parametrize("rank", [4, 5])
def test_a_broadcast_between_permutes(rank):
    def build(add, x):
        shape = (3, 2, 6, 6, 6)[-rank:]
        column = add(layers.StridedSlice((0, 0, 0, 0), (2, 6, 1, 6), (1, 1, 1, 1)), x)
        y = add(layers.BroadcastTo(shape), add(TO_FIRST, column))
        return add(TO_LAST, y) if rank == 4 else y

    assert ("Permute" in simplified(build)) == (rank == 5)


def phase_network(length):
    network = armnn.Network()
    add = network.add
    spectrum = add(layers.Fft(), network.input("x", (length, 2)))
    x, y = (add(layers.StridedSlice((0, part), (length, 1), (1, 1)), spectrum) for part in (0, 1))
    angle = add(layers.Atan2(), add(layers.Division(), y, x), 1)
    halves = (add(shift, angle, math.pi) for shift in (layers.Addition(), layers.Subtraction()))
    on_the_left = add(layers.Select(), add(layers.Greater(), y, 0), *halves)
    network.output("phase", add(layers.Select(), add(layers.Less(), x, 0), on_the_left, angle))
    return network


def test_the_phase_of_a_negative_mean_is_pytorchs_where_other_runtimes_give_noise(backend):
    signal = np.float32([[-1, 0]] * 20)
    phases = load_on(backend, phase_network(20)).run(signal)["phase"]
    assert phases[0, 0] == pytest.approx(np.pi)


def test_the_phase_of_a_spectrum_is_as_written_but_for_empty_bins(backend):
    network, bins = phase_network(4), np.array([-4, 0, -4 - 4j, 4j])
    signal = np.fft.ifft(bins).astype(np.complex64).view(np.float32).reshape(4, 2)
    phases = load_on(backend, network).run(signal)["phase"]
    np.testing.assert_allclose(phases.ravel(), np.array([-1, 0, -0.75, 0.5]) * np.pi, atol=1e-6)
