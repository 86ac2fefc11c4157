"""Passes change no result on random small graphs."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from tests.support.backends import load_on
from tests.support.direct import run_directly


class Grower:
    """Adds random layers to a network, each on one of its latest tensors."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.network = armnn.Network()
        self.add = self.network.add
        self.tensors = [self.network.input("x", self.random.integers(1, 5, 4))]

    def values(self, *shape):
        return self.random.uniform(0.5, 1.5, shape).astype(np.float32)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, x):
        return int(self.random.integers(x.info.rank))

    def grow(self, step):
        x = self.pick(self.tensors[-2:] + self.tensors[-1:] * 3)
        y = getattr(self, step)(x)
        if y is not None and y.info.rank and y.info.size < 5000:
            self.tensors.append(y)

    def permute(self, x):
        return self.add(layers.Permute(list(self.random.permutation(x.info.rank))), x)

    def channels_first_convolution(self, x):
        if x.info.rank == 4:
            x = self.convolution(self.add(layers.Permute((0, 2, 3, 1)), x))
            return self.add(layers.Permute((0, 3, 1, 2)), x)

    def convolution(self, x):
        if x.info.rank == 4:
            weights = self.values(self.pick([1, 4]), 2, 1, x.shape[3]) - 1
            return self.add(layers.Convolution2d(padding=layers.SAME), x, weights)

    def average(self, x):
        if x.info.rank == 4:
            return self.add(layers.Pooling2d("average", (2, 2), padding=layers.SAME), x)

    def fully_connected(self, x):
        return self.add(layers.FullyConnected(), x, self.values(3, x.shape[-1]) - 1, self.values(3))

    def matrix_product(self, x):
        if (rank := x.info.rank) > 1:
            swapped = self.add(layers.Permute((*range(rank - 2), rank - 1, rank - 2)), x)
            return self.add(layers.BatchMatMul(), self.activation(x), swapped)

    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        size = shape[axis]
        match self.pick(["join", "split", "one", "reverse"]):
            case "join":
                shape[axis : axis + 2] = [int(np.prod(shape[axis : axis + 2]))]
            case "split" if size % 2 == 0 and len(shape) < 6:
                shape[axis : axis + 1] = [2, size // 2]
            case "one" if len(shape) < 6:
                shape.insert(axis, 1)
            case _:
                shape.reverse()
        return self.add(layers.Reshape(shape), x)

    def activation(self, x):
        return self.add(layers.Activation(self.pick(["relu", "tanh", "identity"])), x)

    def with_constant(self, x):
        shape = [self.pick([1, size]) for size in x.shape[self.axis(x) :]]
        operands = [x, self.values(*shape)]
        kind = self.pick(
            [layers.Addition, layers.Subtraction, layers.Multiplication, layers.Division]
        )
        return self.add(kind(), *operands[:: 1 if kind is layers.Division else self.pick([1, -1])])

    def with_earlier(self, x):
        other = self.pick([y for y in self.tensors if y.shape == x.shape])
        return self.add(
            self.pick([layers.Subtraction(), layers.Merger(axis=self.axis(x))]), x, other
        )

    def batch_normalization(self, x):
        return self.add(
            layers.BatchNormalization(), x, *(self.values(x.shape[-1]) for _ in range(4))
        )

    def pad(self, x):
        padding = [self.random.integers(0, 2, 2).tolist() for _ in x.shape]
        if self.pick([True, True, False]):
            padding[0] = padding[-1] = [0, 0]
        return self.add(layers.Pad(padding), x, *self.pick([[], [0.0], [1.0]]))

    def slice(self, x):
        parts = [
            self.pick([slice(None), slice(None, None, -1), slice(0, None, 2)]) for _ in x.shape
        ]
        return self.add(layers.StridedSlice.of(x.shape, *parts), x)

    def split(self, x):
        axis = self.axis(x)
        sizes = x.shape[axis] // 2, x.shape[axis] - x.shape[axis] // 2
        return self.network.add_many(layers.Splitter(sizes, axis=axis), x)[1]

    def gather(self, x):
        return self.add(layers.Gather(axis=self.axis(x)), x, np.array(self.pick([[0, -1, 0], 0])))

    def reduce(self, x):
        axes = (self.axis(x), self.axis(x))
        return self.add(layers.Mean(axes, keep_dims=self.pick([True, False])), x)

    def softmax(self, x):
        return self.add(layers.Softmax(axis=self.axis(x)), x)


STEPS = [
    *["permute", "channels_first_convolution", "reshape", "with_constant"] * 3,
    *["convolution", "average", "fully_connected", "matrix_product", "activation", "with_earlier"],
    *["batch_normalization", "pad", "pad", "slice", "split", "gather", "reduce", "softmax"],
]


@settings(max_examples=600)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(STEPS), min_size=4, max_size=12))
def test_results_do_not_change(seed, steps):
    grower = Grower(seed)
    for step in steps:
        grower.grow(step)
    network = grower.network
    network.output("last", grower.tensors[-1])
    network.output("some", grower.pick(grower.tensors))
    x = grower.values(*network.inputs["x"].shape) - 1

    with load_on("CpuRef", network) as model:
        found = model.run(x)

    for name, expected in run_directly(network, x).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-5)
