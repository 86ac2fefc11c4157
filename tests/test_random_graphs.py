"""Random graphs give CpuRef's results, whatever a backend fuses or lets share memory."""

import numpy as np
import pytest

from armnn_core import Quantization, layers
from armnn_tools.conformance.cases.products import convolve
from armnn_tools.conformance.sketch import Sketch
from tests.support.backends import load_on
from tests.support.direct import run_directly


class Graph(Sketch):
    """Each step adds layers to one of the latest images."""

    def __init__(self, seed, kind):
        super().__init__(seed)
        self.kind = kind
        shape = (
            self.pick(1, 2),
            self.pick(1, 4, 9, 14),
            self.pick(3, 8, 17),
            self.pick(1, 3, 16, 21),
        )
        self.images = [self.data(shape, kind)]
        for _ in range(self.pick(4, 8, 12)):
            step = self.pick(
                *[self.convolution, self.depthwise, self.activation, self.binary] * 2,
                *[self.pooling, self.gate, self.join, self.cut, self.rearrange, self.pad],
            )
            self.images.append(step(self.pick(*self.images[-3:], *self.images[-1:] * 4)))
        self.output("last", self.images[-1])
        self.output("some", self.pick(*self.images))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def window(self):
        return {"strides": self.pick((1, 1), (1, 1), (2, 2)), "padding": layers.SAME}

    def convolution(self, x):
        channels, kernel = self.pick(x.shape[3], 5, 16, 40), self.pick((1, 1), (3, 3))
        return convolve(self, x, self.kind, channels, kernel, **self.window())

    def depthwise(self, x):
        kernel = self.pick((3, 3), (5, 5), (1, 3))
        return convolve(
            self, x, self.kind, x.shape[3], kernel, layers.DepthwiseConvolution, **self.window()
        )

    def activation(self, x):
        activation = layers.Activation(self.pick("relu", "relu6", "hard_swish", "tanh"))
        return self.pick(self.add, self.rescaled)(activation, x)

    def binary(self, x):
        alike = [y for y in self.images if y.shape == x.shape]
        other = self.pick(*alike, self.parameter(self.pick((), x.shape[3:]), self.kind))
        layer_type = self.pick(layers.Addition, layers.Subtraction, layers.Multiplication)
        return self.rescaled(layer_type(), *self.pick((x, other), (other, x)))

    def pooling(self, x):
        return self.add(layers.Pooling2d(self.pick("max", "average"), (3, 2), **self.window()), x)

    def gate(self, x):
        return self.rescaled(
            layers.Subtraction(), x, self.add(layers.Mean((1, 2), keep_dims=True), x)
        )

    def join(self, x):
        other = self.pick(*(y for y in self.images if y.shape == x.shape))
        if x.quantization:
            other = self.add(layers.Quantize(), other, quantization=x.quantization)
        return self.add(layers.Merger(axis=self.pick(0, 1, 3)), other, x)

    def cut(self, x):
        axis = self.pick(0, 1, 3)
        first = x.shape[axis] // 2
        parts = self.add_many(layers.Splitter((first, x.shape[axis] - first), axis=axis), x)
        return self.pick(*(part for part in parts if part.info.size))

    def rearrange(self, x):
        order = self.pick((0, 2, 1, 3), (0, 3, 1, 2))
        reshape = layers.Reshape([x.shape[axis] for axis in order])
        return self.add(self.pick(layers.Permute(order), reshape), x)

    def pad(self, x):
        return self.add(layers.Pad(((0, 0), (1, 0), (1, 2), (0, self.pick(0, 3)))), x)


def compare(found, sketch):
    for name, expected in run_directly(sketch, *sketch.arrays).items():
        if expected.dtype == np.float32:
            assert np.linalg.norm(found[name] - expected) <= 1e-4 * np.linalg.norm(expected) + 1e-6
        else:
            np.testing.assert_array_equal(found[name], expected, name)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["float32", "qint8", "quint8", "qint16"])
def test_random_graph(backend, kind, seed):
    graph = Graph(seed, kind)
    model = load_on(backend, graph, alone=True)
    model.run(-graph.arrays[0])
    compare(model.run(*graph.arrays), graph)


@pytest.mark.parametrize("kind", ["float32", "qint8"])
def test_layers_that_share_weights_keep_their_own_parameters(backend, kind):
    sketch = Sketch(0)
    kernel = sketch.weights((32, 3, 3, 32), kind, 0, 288)
    taps, matrix = (
        sketch.weights((3, 3, 32), kind, 2, 9),
        sketch.parameter((32, 32), kind, -0.2, 0.2),
    )
    windows = {}, {"padding": layers.SAME}, {"strides": (2, 2)}, {"dilations": (2, 1)}
    uses = [
        *((layers.Convolution2d(**window), kernel) for window in windows),
        *((layers.DepthwiseConvolution(**window), taps) for window in windows),
        (layers.TransposeConvolution2d(strides=(2, 2)), kernel),
        *[(layers.FullyConnected(), matrix)] * 2,
        *((layers.BatchMatMul(transpose_b=flag), matrix) for flag in (False, True)),
    ]
    for index, (descriptor, weights) in enumerate(uses * 2):
        x = sketch.data((1, *[(6, 5), (16, 16)][index % 2], 32), kind, -1 - index % 3)
        if weights.quantization and index % 3 == 0:
            weights = sketch.constant(weights.data, quantization=Quantization(1e-3, index))
        bias = [] if isinstance(descriptor, layers.BatchMatMul) else [sketch.bias(32, kind)]
        sketch.output(f"y{index}", sketch.rescaled(descriptor, x, weights, *bias))

    compare(load_on(backend, sketch, alone=True).run(*sketch.arrays), sketch)
