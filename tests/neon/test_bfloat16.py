"""Products with `precision="bf16"`, in this processor's instructions."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.simd.bfloat16 import bfloat16_product
from tests.neon.guards import guard_pages
from tests.support.backends import load_on
from tests.support.open_sizes import load_open

needs_instructions = pytest.mark.skipif(not bfloat16_product(), reason="it has none for bfloat16")
FULLY_CONNECTED = layers.FullyConnected()


@pytest.fixture(autouse=True)
def _on_intel_too(monkeypatch):
    monkeypatch.setattr("armnn_neon.lowering.bfloat16.has_fast_vectors", lambda: True)


def rounded(x):
    """To 8 significant bits, ties to even."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def product(backend, descriptor, x, *constants, precision="fp32", **creation):
    def draw(network, given):
        return network.add(descriptor, given, *constants)

    info = armnn.TensorInfo(x.shape, x.dtype)
    with guard_pages(), load_open(backend, draw, info, precision=precision, **creation) as model:
        return model.run(x)["output0"]


def exactly(descriptor, *operands):
    return product("CpuRef", descriptor, *(x.astype(np.float64) for x in operands))


def check_rounded(descriptor, x, *constants, **creation):
    """The result is the float32 sum of the rounded operands' products, within the stated bound."""
    found = product("CpuAcc", descriptor, x, *constants, precision="bf16", **creation)
    magnitudes = exactly(descriptor, *map(np.abs, (x, *constants)))
    expected = exactly(descriptor, rounded(x), rounded(constants[0]), *constants[1:])
    assert (np.abs(found - expected) <= 2e-6 * magnitudes).all()
    assert (np.abs(found - exactly(descriptor, x, *constants)) <= 0.008 * magnitudes).all()
    return found


@needs_instructions
@pytest.mark.parametrize("extents", [(1, 64, 200), (5, 20, 16), (37, 100, 70)], ids=str)
def test_fully_connected(extents):
    rows, depth, columns = extents
    check_rounded(FULLY_CONNECTED, normal(rows, depth), normal(columns, depth), normal(columns))


@needs_instructions
@pytest.mark.parametrize("groups", [1, 2])
def test_convolution(groups):
    convolution = layers.Convolution2d(strides=(2, 1), padding=layers.SAME, groups=groups)
    check_rounded(convolution, normal(2, 9, 7, 8 * groups), normal(32 * groups, 3, 3, 8))


@needs_instructions
def test_the_worst_operands_come_close_to_the_bound_and_ties_go_to_even():
    x, weights = np.full((37, 100), 1 + 2**-8, np.float32), np.full((70, 100), 1 + 2**-8, "f4")
    x[1] = 1 + 3 * 2**-8
    found = check_rounded(FULLY_CONNECTED, x, weights)
    assert found[:2, 0].tolist() == [100, 100 * (1 + 2**-6)]


@pytest.mark.parametrize("depth", [100, 99])
@pytest.mark.parametrize("special", [np.inf, np.uint32(0xFFFFFFFF).view(np.float32)])
@pytest.mark.parametrize("operand", [0, 1])
def test_infinity_and_nan_reach_only_their_own_sums(operand, special, depth):
    operands = [normal(37, depth), normal(70, depth)]
    operands[operand][3, 80], operands[operand][6, 0] = special, -special
    found = product("CpuAcc", FULLY_CONNECTED, *operands, precision="bf16")
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, operands[0] @ operands[1].T, rtol=0, atol=0.3)


@pytest.mark.parametrize("lacking", ["bfloat16_product", "has_fast_vectors"])
def test_without_fast_instructions_it_is_float32(monkeypatch, lacking):
    monkeypatch.setattr(f"armnn_neon.lowering.bfloat16.{lacking}", lambda: None)
    operands = normal(37, 100), normal(24, 100)  # A matrix unit takes no such narrow product.
    found, plain = (
        product("CpuAcc", FULLY_CONNECTED, *operands, precision=x) for x in ("bf16", "fp32")
    )
    assert found.tobytes() == plain.tobytes()


def test_models_of_both_precisions_do_not_share_weights():
    network, x, weights = armnn.Network(), normal(37, 100), normal(70, 100)
    network.output("y", network.add(FULLY_CONNECTED, network.input("x", x.shape), weights))
    with (
        load_on("CpuAcc", network, precision="bf16") as first,
        load_on("CpuAcc", network) as second,
    ):
        np.testing.assert_allclose(first.run(x)["y"], x @ weights.T, rtol=0, atol=0.3)
        np.testing.assert_allclose(second.run(x)["y"], x @ weights.T, rtol=0, atol=1e-4)
