"""Arm's specialised 8-bit depthwise tiles, and their requantization with no conversions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.kernels.small_sums import LARGEST_SCALED_SUM, LARGEST_SUM
from armnn_neon.lowering import depthwise_dot
from armnn_neon.runtime.target import processor
from tests.neon.guards import guard_pages
from tests.neon.test_products import windows
from tests.support.open_sizes import load_open

pytestmark = pytest.mark.skipif("dotprod" not in processor().features, reason="it needs Arm's sdot")
SAME = layers.DepthwiseConvolution(padding=layers.SAME)
SPECIALISED = {"backend_options": {"CpuAcc": {"kernels": "specialised"}}}


def check(layer, x, weights, bias, output, *, clamps=False, shape=None, weight_zero=0):
    """Inputs and weights have the scale 1, so sums are divided by that of the `output`."""

    def draw(network, y):
        taps = network.constant(weights, quantization=armnn.Quantization(1, weight_zero))
        y = network.add(layer, y, taps, bias.astype(np.int32), quantization=output)
        return network.add(layers.Activation("relu"), y) if clamps else y

    info = armnn.TensorInfo(shape or x.shape, x.dtype, armnn.Quantization(1))
    with guard_pages(), load_open("CpuAcc", draw, info, **SPECIALISED) as model:
        found = model.run(x)["output0"]
    np.testing.assert_array_equal(found, load_open("CpuRef", draw, info).run(x)["output0"])


@pytest.fixture
def small(monkeypatch):
    """For each layer that is lowered, whether it takes its sums to be small."""
    choices, choose = [], depthwise_dot._small_sums

    def watched(*arguments):
        choices.append((epilogue := choose(*arguments)) is not None)
        return epilogue

    monkeypatch.setattr(depthwise_dot, "_small_sums", watched)
    return choices


@given(windows(), st.sampled_from([32, 24, 20, 6, 13]), st.sampled_from(["i1", "u1"]), st.data())
def test_any_window_gives_cpuref_s_bits(window, channels, dtype, data):
    (size, taps, fields), random, limits = window, np.random.default_rng(0), np.iinfo(dtype)
    x, weights = (
        random.integers(limits.min, limits.max, (*shape, channels), dtype, endpoint=True)
        for shape in (size, taps)
    )
    zero = data.draw(st.integers(limits.min, limits.max))
    check(
        layers.DepthwiseConvolution(**fields),
        *(x, weights, random.integers(-9999, 9999, channels), armnn.Quantization(217.3, zero)),
        clamps=data.draw(st.booleans()),
        shape=data.draw(st.sampled_from([None, (*size[:2], None, channels)])),
        weight_zero=120 * (dtype == "u1"),
    )


@pytest.mark.parametrize("zero", [-128, -3, 0, 5, 126])
def test_ties_go_to_even_before_the_zero_point_is_added(small, zero):
    x = np.random.default_rng(0).integers(-128, 128, (1, 4, 12, 16), np.int8)
    check(SAME, x, np.ones((3, 3, 16), np.int8), np.arange(16), armnn.Quantization(2, zero))
    assert small == [True]


@pytest.mark.parametrize(
    ("largest", "scale", "zero", "is_small"),
    [
        (LARGEST_SUM, 2**16, 0, True),
        (LARGEST_SUM + 2, 2**16, 0, False),
        (LARGEST_SCALED_SUM, 1, 127, True),
        (LARGEST_SCALED_SUM, 1, -128, True),
        (2**15, 1, 127, False),
    ],
)
def test_the_largest_sums_neither_wrap_nor_lose_digits(small, largest, scale, zero, is_small):
    signs = np.resize(np.int8([1, -1]), 16)
    x, weights = np.full((1, 4, 12, 16), -128, np.int8), np.tile(-signs, (3, 3, 1))
    check(SAME, x, weights, np.int64(signs) * (largest - 9 * 128), armnn.Quantization(scale, zero))
    assert small == [is_small]
