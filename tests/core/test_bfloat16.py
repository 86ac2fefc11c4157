"""Which products a backend is allowed to multiply in bfloat16."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.plugins import Partial

EXACT = np.arange(24 * 32, dtype=np.float32).reshape(24, 32) % 100 / 64
ROUND, RELU = layers.RoundToBfloat16(), layers.Activation("relu")


def product_after(*descriptors, weights=EXACT):
    network = armnn.Network()
    x = network.input("x", (32, 32))
    for descriptor in descriptors:
        x = network.add(descriptor, x)
    network.output("y", network.add(layers.FullyConnected(), x, weights))
    return network


def is_allowed(model):
    (product,) = (x.layer for x in model.placement if x.type == "FullyConnected")
    return product.descriptor.bfloat16


def test_every_backend_keeps_the_bound(backend):
    x, weights = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)
    with load_on(backend, product_after(weights=weights), alone=True, precision="bf16") as model:
        assert is_allowed(model)
        assert (abs(model.run(x)["y"] - x @ weights.T) <= 0.008 * (abs(x) @ abs(weights.T))).all()


@pytest.mark.parametrize(
    ("descriptors", "weights", "expected"),
    [
        ([ROUND], EXACT, True),
        ([ROUND, layers.Permute((1, 0))], EXACT, True),
        ([ROUND], EXACT + 2**-9, False),
        ([ROUND, layers.Exp()], EXACT, False),
        ([RELU], EXACT, False),
    ],
)
def test_by_default_only_operands_that_are_bfloat16_already(descriptors, weights, expected):
    assert is_allowed(load_on("CpuRef", product_after(*descriptors, weights=weights))) == expected


@pytest.mark.parametrize(("version", "expected"), [((1, 1), False), ((1, 2), True)])
def test_an_older_plugin_keeps_its_products_in_float32(register, version, expected):
    register(Partial("Toy", "FullyConnected"), version)
    model = armnn.load(product_after(), backends=["Toy", "CpuRef"], precision="bf16")
    assert [x.backend for x in model.placement] == ["Toy"]
    assert is_allowed(model) == expected
