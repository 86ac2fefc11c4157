"""Winograd's algorithm keeps each output close to the float64 sum over its own window."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import armnn_core as armnn
from armnn_cl.compiler.products import convolution
from armnn_cl.compiler.products.dense import Staged
from armnn_cl.compiler.products.winograd import Winograd
from armnn_core import layers
from armnn_core.backend import WindowAxis
from armnn_neon.lowering import winograd
from armnn_neon.lowering.geometry import Geometry
from tests.support.backends import load_on, runtime_with

ONE_ALL_ROUND = ((1, 1), (1, 1))


def scales(random, *shape):
    return 10 ** (random.uniform(-1, 1, shape) * random.uniform(1, 5))


def at_some_pixels(random, x, value):
    return np.where(random.random((*x.shape[:3], random.choice([1, x.shape[3]]))) < 0.03, value, x)


# Each turns unit noise into something harder. Inputs and weights both have four axes.
DISTORTIONS = {
    "none": lambda random, x: x,
    "rectified": lambda random, x: np.maximum(x - random.uniform(0, 2.5), 0),
    "positive": lambda random, x: np.abs(x),
    "constant": lambda random, x: np.full_like(x, x.flat[0]),
    "equal channels": lambda random, x: np.broadcast_to(x[..., :1], x.shape),
    "zero mean": lambda random, x: x - x.mean(axis=3, keepdims=True),
    "holes": lambda random, x: x * (random.random((*x.shape[:3], 1)) < random.random()),
    "outliers": lambda random, x: at_some_pixels(random, x, -(10 ** random.uniform(1, 9))),
    "uneven pixels": lambda random, x: x * scales(random, *x.shape[1:3], 1),
    "uneven rows": lambda random, x: x * scales(random, x.shape[1], 1, 1),
    "uneven channels": lambda random, x: x * scales(random, x.shape[3]),
    "tiny": lambda random, x: x * 10 ** random.uniform(-14, -6),
}
distortions = st.lists(st.sampled_from(list(DISTORTIONS)), min_size=1, max_size=2, unique=True)


def noise(random, shape, names=()):
    values = random.standard_normal(shape)
    for name in names:
        values = DISTORTIONS[name](random, values)
    return np.ascontiguousarray(values, np.float32)


def network_of(x, weights, bias, padding):
    network = armnn.Network()
    descriptor = layers.Convolution2d(padding=padding)
    network.output("y", network.add(descriptor, network.input("x", x.shape), weights, bias))
    return network


def window_sums(x, weights, padding):
    padded = np.pad(np.float64(x), ((0, 0), *padding, (0, 0)))
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))
    return np.tensordot(windows, np.float64(weights), ((4, 5, 3), (1, 2, 3)))


def error_share(backend, x, weights, bias=None, padding=ONE_ALL_ROUND):
    """The greatest error as a share of its bound. What is not finite must be the same."""
    bias = np.zeros(len(weights), np.float32) if bias is None else bias
    with load_on(backend, network_of(x, weights, bias, padding), alone=True) as model:
        result = model.run(x)["y"]
    with np.errstate(all="ignore"):
        exact = window_sums(x, weights, padding) + bias
        bound = 1e-4 * (window_sums(np.abs(x), np.abs(weights), padding) + np.abs(bias))
        same = ~np.isfinite(exact) | (bound == 0)
        np.testing.assert_array_equal(result[same], exact[same])
        return (np.abs(result - exact) / bound)[~same].max(initial=0)


@pytest.fixture(scope="module", params=["CpuAcc F(2x2)", "CpuAcc F(4x4)", "GpuAcc"])
def forced(request):
    """A backend that uses Winograd's algorithm for every 3x3 convolution."""
    backend, _, method = request.param.partition(" ")
    runtime_with(backend)

    def layout(plan, layer, geometry):
        """That of another image, so that one kernel meets every kind of tail."""
        axis = WindowAxis(24, 24, 3, before=1)
        usual = Geometry(1, axis, axis, geometry.channels)
        return winograd._layout(usual, layer.output.shape[-1], int(method[2]))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "best_layout", layout)
        patch.setattr(
            convolution, "dense_variants", lambda *_: [Winograd(Staged((32, 32), (4, 4)))]
        )
        yield backend


@settings(max_examples=60)
@given(
    image=st.tuples(st.integers(1, 2), st.integers(3, 14), st.integers(3, 14)),
    channels=st.sampled_from([(16, 4), (20, 76), (64, 32), (512, 32)]),
    padding=st.tuples(*[st.tuples(st.integers(0, 3), st.integers(0, 3))] * 2),
    of_input=distortions,
    of_weights=distortions,
    bias_scale=st.sampled_from([0, 0, 1e-3, 1]),
    seed=st.integers(0, 2**16),
)
def test_the_error_is_bounded_by_each_window(
    forced, image, channels, padding, of_input, of_weights, bias_scale, seed
):
    random, (depth, columns) = np.random.default_rng(seed), channels
    x = noise(random, (*image, depth), of_input)
    weights = noise(random, (columns, 3, 3, depth), of_weights)
    assert error_share(forced, x, weights, noise(random, columns) * bias_scale, padding) <= 1


@pytest.mark.parametrize("depth", [20, 512])
@pytest.mark.parametrize("alike", [False, True])
def test_outliers_of_every_size_with_even_weights(forced, depth, alike):
    """Equal taps leave the check no slack, and some outlier is just too small to fail it."""
    random = np.random.default_rng(0)
    x = noise(random, (60, 6, 6, depth), ["positive", "equal channels"][: 1 + alike]) + 1
    for image, size in zip(x, np.geomspace(10, 1e7, len(x))):
        image[(*random.integers(0, 6, 2), slice(None) if alike else 0)] *= size
    signs = np.sign(noise(random, (32, 3, 3, depth), ["equal channels"] * alike))
    assert error_share(forced, x, signs * np.abs(noise(random, (32, 1, 1, 1)))) <= 1


@pytest.mark.parametrize("depth", [20, 64, 512])
def test_equal_terms_after_an_outlier(forced, depth):
    """Each of them is rounded the same way."""
    random = np.random.default_rng(0)
    x = np.ones((100, 6, 6, depth), np.float32) * noise(random, (100, 1, 1, 1))
    for image, size in zip(x, np.geomspace(100, 1e6, len(x))):
        image[(*random.integers(0, 6, 2), 0)] *= size
    weights = np.ones((32, 3, 3, depth), np.float32) * noise(random, (32, 1, 1, 1))
    assert error_share(forced, x, weights) <= 1


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan, 1e37])
@pytest.mark.parametrize("operand", ["x", "weights"])
def test_special_values_stay_within_their_windows(forced, operand, special):
    random = np.random.default_rng(0)
    operands = {"x": noise(random, (2, 9, 11, 20)), "weights": noise(random, (76, 3, 3, 20))}
    operands[operand][1, 2, 0, 5] = special
    assert error_share(forced, **operands) <= 1


@pytest.mark.parametrize(("x_scale", "weight_scale"), [(1e-28, 1e10), (1e10, 1e-28), (1e25, 1e-25)])
def test_scales_whose_squares_are_out_of_range(forced, x_scale, weight_scale):
    random = np.random.default_rng(0)
    x = noise(random, (2, 9, 11, 20), ["uneven rows", "holes"]) * x_scale
    assert error_share(forced, x, noise(random, (76, 3, 3, 20)) * weight_scale) <= 1


def no_data_pixel():
    random = np.random.default_rng(0)
    x = noise(random, (1, 32, 32, 32))
    x[0, 13, 14] = -1e9
    return x, noise(random, (32, 3, 3, 32)) / 17


def mask_with_holes():
    mask = np.ones((1, 32, 32, 16), np.float32)
    mask[0, 5:14, 6:11] = mask[0, 21:, 19:] = 0
    return mask, np.ones((16, 3, 3, 16), np.float32)


@pytest.mark.parametrize("case", [no_data_pixel, mask_with_holes])
def test_nothing_leaks_between_windows(forced, case):
    assert error_share(forced, *case()) <= 1
