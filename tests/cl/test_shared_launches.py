"""Layers that share a launch on a GPU: squeeze-and-excitation, and chains before a Permute."""

import numpy as np
import pytest

from armnn_cl.runtime import launcher
from armnn_core import TensorInfo, layers
from tests.cl.runtimes import runtime_as
from tests.cl.test_open_sizes import normal
from tests.support import open_sizes

slow = pytest.mark.slow


@pytest.fixture
def launches_in(monkeypatch):
    """Compares a network on a discrete GPU with CpuRef, and counts the last run's launches."""
    launched, enqueue, usual = [], launcher._enqueue, open_sizes.runtime_with
    monkeypatch.setattr(launcher, "_enqueue", lambda *x: launched.append(x) or enqueue(*x))

    def compare(draw, shape, *shapes, precision="fp32", device="discrete"):
        monkeypatch.setattr(
            open_sizes, "runtime_with", lambda x: runtime_as(device) if x == "GpuAcc" else usual(x)
        )
        ours = open_sizes.load_open("GpuAcc", draw, TensorInfo(shape), precision=precision)
        reference = open_sizes.load_open("CpuRef", draw, TensorInfo(shape))
        tolerance = 1e-5 if precision == "fp32" else 4e-3
        for x in (normal(*given) for given in shapes or [shape]):
            launched.clear()
            for found, wanted in zip(ours.run(x).values(), reference.run(x).values(), strict=True):
                np.testing.assert_allclose(found, wanted, tolerance, tolerance, strict=True)
        return len(launched)

    return compare


def excitation(hidden, *, dense=False, residual=False, shown=None, stride=None):
    def draw(net, x):
        def product(x, count, function):
            weights = normal(count, x.shape[-1]) / x.shape[-1] ** 0.5
            layer = layers.FullyConnected() if dense else layers.Convolution2d()
            y = net.add(layer, x, weights if dense else weights[:, None, None], normal(count))
            return net.add(layers.Activation(function), y) if function else y

        channels = x.shape[-1]
        if stride:
            window = layers.DepthwiseConvolution(strides=(stride, stride), padding=layers.SAME)
            x = net.add(layers.Activation("silu"), net.add(window, x, normal(3, 3, channels) / 3))
        pooled = net.add(layers.Mean((1, 2), keep_dims=not dense), x)
        middle = product(pooled, hidden, None if residual else "silu")
        gate = net.add(layers.Reshape((-1, 1, 1, channels)), product(middle, channels, "sigmoid"))
        y = net.add(layers.Multiplication(), *((gate, x) if dense else (x, gate)))
        y = net.add(layers.Subtraction(), y, x) if residual else y
        return [y, {"middle": middle, "pooled": pooled}[shown]] if shown else y

    return draw


def test_a_depthwise_convolution_and_its_excitation_take_two_launches(launches_in):
    shapes = [(batch, 9, 5, 72) for batch in (1, 0, 3)]
    assert launches_in(excitation(6, stride=1), (None, 9, 5, 72), *shapes) == 2


@slow
@pytest.mark.parametrize("stride", [None, 2])
def test_an_excitation_takes_images_of_any_size(launches_in, stride):
    shapes = (1, 7, 7, 72), (3, 1, 1, 72), (0, 2, 2, 72), (2, 19, 23, 72)
    count = launches_in(excitation(6, stride=stride), (None, None, None, 72), *shapes)
    assert count == 3 + bool(stride)


@slow
@pytest.mark.parametrize(
    ("shape", "form", "precision", "count"),
    [
        ((1, 7, 7, 1152), {}, "fp16", 3),
        ((2, 5, 3, 2048), {"dense": True}, "fp32", 2),
        ((1, 70, 131, 4), {}, "fp32", 2),
        ((2, 6, 6, 8), {"shown": "pooled"}, "fp32", 3),
    ],
)
def test_forms_of_pooling_in_the_convolution(launches_in, shape, form, precision, count):
    assert launches_in(excitation(5, stride=2, **form), shape, precision=precision) == count


@slow
@pytest.mark.parametrize("device", ["discrete", "capped"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("shape", "hidden", "form"),
    [
        ((1, 7, 7, 1152), 48, {}),
        ((2, 9, 5, 4), 1, {}),
        ((70, 2, 1, 1400), 90, {"dense": True}),
        ((3, 14, 3, 36), 255, {"residual": True}),
    ],
)
def test_forms_of_excitation(launches_in, shape, hidden, form, precision, device):
    count = launches_in(excitation(hidden, **form), shape, precision=precision, device=device)
    assert count == 2 + (precision == "fp16")


@slow
@pytest.mark.parametrize(("channels", "form"), [(6, {}), (8, {"shown": "middle"})])
def test_other_blocks_keep_their_launches(launches_in, channels, form):
    assert launches_in(excitation(4, **form), (2, 3, 3, channels)) == 4


@pytest.mark.parametrize(
    "order",
    [(0, 3, 1, 4, 2), *(pytest.param(x, marks=slow) for x in [(3, 2, 0, 1, 4), (4, 0, 1, 2, 3)])],
)
def test_a_chain_stores_its_result_permuted(launches_in, order):
    def draw(net, x):
        x = net.add(layers.Subtraction(), net.add(layers.Addition(), x, normal(3, 1, 1)), normal(8))
        x = net.add(layers.Activation("tanh"), x)
        x = net.add(layers.Reshape((x.shape[0], 1, *x.shape[1:])), x)
        return net.add(layers.Permute(order), x)

    assert launches_in(draw, (None, 3, None, 8), (0, 3, 2, 8), (1, 3, 1, 8), (2, 3, 5, 8)) == 1
