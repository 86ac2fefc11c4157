"""CpuAcc's backend options."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.lowering import winograd


def convolve(x, weights, **options):
    network = armnn.Network()
    convolution = layers.Convolution2d(padding=layers.SAME)
    network.output("y", network.add(convolution, network.input("x", x.shape), weights))
    with armnn.load(network, backends=["CpuAcc"], backend_options={"CpuAcc": options}) as model:
        return model.run(x)["y"]


def test_winograd_is_the_default_and_can_be_turned_off():
    """Direct sums of small integers are exact, and those of F(4x4) are not."""
    random = np.random.default_rng(0)
    x = np.float32(random.integers(1, 9, (1, 32, 32, 64)))
    weights = np.float32(random.integers(1, 9, (64, 3, 3, 64)))
    default, direct = convolve(x, weights), convolve(x, weights, winograd=False)
    assert (default % 1).any()
    np.testing.assert_array_equal(default.round(), direct)


def test_pruned_weights_are_summed_directly():
    random = np.random.default_rng(0)
    x = np.float32(random.integers(1, 9, (1, 32, 32, 64)))
    weights = np.float32(random.integers(0, 2, (64, 3, 3, 64)))
    np.testing.assert_array_equal(convolve(x, weights), convolve(x, weights, winograd=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"winograd": "no"}, "takes True or False"), ({"tune": True}, "no option 'tune'; it has")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(armnn.InvalidArgumentException, match=message):
        convolve(np.ones((1, 4, 4, 1), np.float32), np.ones((1, 3, 3, 1), np.float32), **options)


def test_winograds_form_is_kept_only_where_it_repays_its_size(monkeypatch):
    """Beyond a model's allowance, which is 0 here, few pixels are not worth a second copy."""
    monkeypatch.setattr(winograd, "_FREE_BYTES", 0)
    random = np.random.default_rng(0)
    weights = np.float32(random.integers(1, 9, (64, 3, 3, 64)))
    small, large = (np.float32(random.integers(1, 9, (1, n, n, 64))) for n in (12, 64))
    assert not (convolve(small, weights) % 1).any()
    assert (convolve(large, weights) % 1).any()
