"""Hand-built networks whose scales, ranks or strides are extreme, on every backend."""

import tracemalloc

import numpy as np
import pytest

from armnn_core import Limits, Network, Quantization, layers
from tests.support.backends import load_on

LEVELS = np.arange(-128, 128, dtype=np.int8).reshape(1, 4, 4, 16)


def run(backend, network, y, x):
    network.output("y", y)
    with load_on(backend, network, alone=True) as model:
        return model.run(x)["y"]


@pytest.mark.parametrize("scale", [1e-45, 2e-39, 1e38])
@pytest.mark.parametrize("source_scale", [0.5, None])
@pytest.mark.parametrize(
    "descriptor",
    [
        layers.Activation("clamp", -1, 1),
        layers.Activation("relu"),
        layers.Quantize(),
        layers.Addition(),
        layers.Mean((1,)),
        layers.Pooling2d("average", (2, 2)),
    ],
    ids=lambda descriptor: type(descriptor).__name__,
)
def test_backends_agree_where_a_scale_has_no_reciprocal(backend, descriptor, source_scale, scale):
    def result(backend):
        network = Network()
        source = Quantization(source_scale or scale, 3)
        x = network.input("x", LEVELS.shape, np.int8, quantization=source)
        pooled = network.add(layers.Pooling2d("max", (1, 2), padding=((0, 0), (0, 1))), x)
        operands = (pooled, x) if descriptor == layers.Addition() else (pooled,)
        y = network.add(descriptor, *operands, dtype=np.int8, quantization=Quantization(scale, 3))
        return run(backend, network, y, LEVELS)

    np.testing.assert_array_equal(result(backend), result("CpuRef"))


@pytest.mark.parametrize("scale", [1e-45, 2e-39, 1e38])
def test_a_clamp_keeps_the_levels_of_any_scale(backend, scale):
    network = Network()
    x = network.input("x", LEVELS.shape, np.int8, quantization=Quantization(scale, 3))
    y = network.add(layers.Activation("relu"), x)
    np.testing.assert_array_equal(run(backend, network, y, LEVELS), np.maximum(LEVELS, 3))


def test_quantizing_to_a_subnormal_scale(backend):
    network, quantization = Network(), Quantization(2**-140)
    x = network.input("x", LEVELS.shape)
    y = network.add(layers.Quantize(), x, dtype=np.int8, quantization=quantization)
    np.testing.assert_array_equal(run(backend, network, y, LEVELS * np.float32(2**-140)), LEVELS)


def test_a_batch_with_a_scale_for_each_image(backend):
    network, scales = Network(), np.float32([1, 2, 3, 4])
    images = np.resize(LEVELS, (4, 64, 64, 16))
    x = network.input("x", images.shape, np.int8, quantization=Quantization(scales, axis=0))
    y = network.add(layers.Activation("relu"), network.add(layers.Dequantize(), x))
    expected = np.maximum(images * scales[:, None, None, None], 0)
    np.testing.assert_array_equal(run(backend, network, y, images), expected)


@pytest.mark.parametrize("mode", ["reflect", "edge"])
def test_padding_of_ten_axes(backend, mode):
    network, values = Network(), np.arange(1024, dtype=np.float32).reshape([2] * 10)
    y = network.add(layers.Pad(((1, 1),) * 10, mode=mode), network.input("x", values.shape))
    np.testing.assert_array_equal(run(backend, network, y, values), np.pad(values, 1, mode))
    assert len(load_on(backend, network).placement) == 10


FAR = (8000, 8000)
SPARSE = {
    "one pixel": (layers.TransposeConvolution2d(strides=FAR), 1, [2]),
    "cropped": (layers.TransposeConvolution2d(strides=FAR, crops=((0, 8000),) * 2), 2, [2]),
    "padded": (layers.Convolution2d(strides=FAR, padding=((0, 8000),) * 2), 1, [2, 0, 0, 0]),
}


@pytest.mark.parametrize("name", SPARSE)
def test_a_long_stride_takes_no_memory(backend, name):
    descriptor, side, expected = SPARSE[name]
    network, x = Network(limits=Limits(max_tensor_bytes=2**22)), np.ones((1, side, side, 1), "f")
    weights = np.full((1, 1, 1, 1), 2, np.float32)
    network.output("y", network.add(descriptor, network.input("x", x.shape), weights))
    load_on(backend, network).run(x)  # The first use compiles kernels.
    tracemalloc.start()
    try:
        assert load_on(backend, network).run(x)["y"].ravel().tolist() == expected
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
