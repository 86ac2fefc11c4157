"""`precision="fp16"` on products whose constants are too small for float16."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.plugins import Partial

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.standard_normal((2, 16, 16), np.float32)
BIAS = RANDOM.standard_normal(16, np.float32)


def run(backend, x, weights, bias, *, is_first=False):
    """Whether the product runs in float16, and the result's distance from float64's."""
    net = armnn.Network()
    y = net.input("x", x.shape)
    y = y if is_first else net.add(layers.Abs(), y)
    net.output("y", net.add(layers.FullyConnected(), y, weights, bias))
    model = load_on(backend, net, precision="fp16")
    wanted = (x if is_first else abs(x)).astype(np.float64) @ weights.T + bias
    error = np.linalg.norm(model.run(x)["y"] - wanted) / np.linalg.norm(wanted)
    types = [place.type for place in model.placement]
    return types[types.index("FullyConnected") + 1 :][:1] == ["ConvertFp16ToFp32"], error


@pytest.mark.parametrize(("weight_scale", "bias_scale"), [(1, 1e-9), (1e-8, 1e-8), (1e-20, 0)])
def test_faint_constants_run_in_float16_and_keep_their_digits(backend, weight_scale, bias_scale):
    is_halved, error = run(backend, X, WEIGHTS * weight_scale, BIAS * bias_scale)
    assert is_halved
    assert error < 3e-3


@pytest.mark.parametrize(
    ("x_scale", "bias_scale", "is_first"), [(1e8, 1e-8, True), (1, 1e3, False)]
)
def test_what_lifting_could_overflow_stays_float32(x_scale, bias_scale, is_first):
    operands = X * x_scale, WEIGHTS * 1e-8, BIAS * bias_scale
    is_halved, error = run("CpuRef", *operands, is_first=is_first)
    assert not is_halved
    assert error < 1e-3


@pytest.mark.parametrize(
    ("version", "scale", "expected"), [((1, 2), 1, True), ((1, 1), 1, False), ((1, 2), 1e-8, False)]
)
def test_neither_an_older_plugin_nor_faint_weights_sum_in_float16(
    register, version, scale, expected
):
    around = "ConvertFp32ToFp16", "ConvertFp16ToFp32", "Multiplication"
    register(Partial("Toy", "FullyConnected", *around), version)
    net = armnn.Network()
    y = net.add(layers.Abs(), net.input("x", X.shape))
    net.output("y", net.add(layers.FullyConnected(), y, WEIGHTS * scale))
    model = armnn.load(net, backends=["Toy", "CpuRef"], precision="fp16")
    (product,) = (x for x in model.placement if x.type == "FullyConnected")
    assert (product.backend, product.layer.output.dtype) == ("Toy", np.float16)
    assert product.layer.descriptor.float16_sums == expected
