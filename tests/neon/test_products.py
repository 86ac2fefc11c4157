"""Convolutions and matrix products against CpuRef, over the shapes that choose their kernels."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from tests.neon.guards import guard_pages
from tests.support.backends import load_on

# The dtypes of the input and the weights, and whether the weights have a zero point.
KINDS = {
    "float32": ("float32", "float32", False),
    "int8": ("int8", "int8", False),
    "uint8": ("uint8", "uint8", True),
    "uint8 x int8": ("uint8", "int8", False),
    "int16": ("int16", "int8", False),
}
kinds = st.sampled_from(list(KINDS))
channel_counts = st.sampled_from([1, 3, 4, 8, 13, 16, 24, 33, 64, 72, 100])


class Operands:
    """Random operands of one kind, for a network of one product."""

    def __init__(self, kind, seed=0):
        self.input_dtype, self.weight_dtype, self._offset = KINDS[kind]
        self.quantized = kind != "float32"
        self.random = np.random.default_rng(seed)
        self.network = armnn.Network()
        self.feeds = {}

    def values(self, shape, dtype):
        if dtype == "float32":
            return self.random.standard_normal(shape, np.float32)
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def quantization(self, dtype, scale):
        if dtype == "float32":
            return None
        return armnn.Quantization(scale, 0 if dtype == "int16" else self.values((), dtype))

    def input(self, name, shape, dtype=None):
        dtype = dtype or self.input_dtype
        self.feeds[name] = self.values(shape, dtype)
        return self.network.input(name, shape, dtype, quantization=self.quantization(dtype, 1))

    def weights(self, shape, axis):
        quantization = self.quantization(self.weight_dtype, 1)
        if self.quantized and not self._offset:
            quantization = armnn.Quantization(self.random.uniform(0.5, 1, shape[axis]), axis=axis)
        values = self.values(shape, self.weight_dtype)
        return self.network.constant(values, quantization=quantization)

    def bias(self, count):
        if not self.quantized:
            return self.values(count, "float32")
        dtype = np.int64 if self.input_dtype == "int16" else np.int32
        return self.random.integers(-9999, 9999, count, dtype)

    def add(self, descriptor, *inputs, depth):
        """Add the product, with an output scale that spreads its sums over the dtype."""
        quantization = self.quantization(self.input_dtype, 150 * depth**0.5)
        return self.network.add(descriptor, *inputs, quantization=quantization)

    def check(self, result):
        self.network.output("y", result)
        expected = load_on("CpuRef", self.network, alone=True).run(self.feeds)["y"]
        actual = load_on("CpuAcc", self.network, alone=True).run(self.feeds)["y"]
        if self.quantized:
            np.testing.assert_array_equal(actual, expected)
        else:
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * scale)


@st.composite
def windows(draw):
    """An image size, the taps, and the fields of a convolution that fits it."""

    def pair(*values):
        return draw(st.tuples(st.sampled_from(values), st.sampled_from(values)))

    size, taps = pair(7, 1, 2, 12, 19, 40), pair(3, 1, 2, 5)
    fields = {"strides": pair(1, 2, 3), "dilations": pair(1, 1, 2)}
    padding = draw(st.sampled_from([layers.SAME, (pair(0, 1, 4), pair(0, 1, 4))]))
    for length, count, gap, sides in zip(size, taps, fields["dilations"], padding):
        assume((count - 1) * gap < length + sum(sides))
    return (draw(st.integers(1, 2)), *size), taps, fields | {"padding": padding}


@given(kinds, windows(), channel_counts, channel_counts, st.sampled_from([1, 1, 3]))
def test_convolution(kind, window, channels, columns, groups):
    size, taps, fields = window
    case = Operands(kind)
    x = case.input("x", (*size, channels * groups))
    weights = case.weights((columns * groups, *taps, channels), 0)
    convolution = layers.Convolution2d(groups=groups, **fields)
    depth = channels * np.prod(taps)
    case.check(case.add(convolution, x, weights, case.bias(columns * groups), depth=depth))


@given(kinds, windows(), channel_counts, st.sampled_from([1, 1, 1, 3]))
def test_depthwise_convolution(kind, window, channels, multiplier):
    size, taps, fields = window
    case = Operands(kind)
    x = case.input("x", (*size, channels))
    weights = case.weights((*taps, channels * multiplier), 2)
    bias = case.bias(channels * multiplier)
    case.check(
        case.add(layers.DepthwiseConvolution(**fields), x, weights, bias, depth=np.prod(taps))
    )


@pytest.mark.parametrize("kernels", ["general", "specialised"])
def test_depthwise_window_that_reaches_far_into_the_padding(kernels):
    network, random = armnn.Network(), np.random.default_rng(0)
    x, taps = (random.integers(-9, 9, x).astype(np.float32) for x in ((1, 1, 90, 1), (1, 71, 1)))
    layer = layers.DepthwiseConvolution(padding=layers.SAME)
    operands = network.input("x", (1, 1, 90, 16)), network.constant(taps.repeat(16, -1))
    network.output("y", network.add(layer, *operands))
    options = {"CpuAcc": {"kernels": kernels}}
    model = armnn.load(network, backends=["CpuAcc"], backend_options=options)
    y = model.run({"x": x.repeat(16, -1)})["y"]
    np.testing.assert_array_equal(y[0, 0, :, -1], np.correlate(x.ravel(), taps.ravel(), "same"))


@settings(max_examples=20)
@given(
    kinds, st.sampled_from([1, 2, 5, 50]), st.sampled_from([1, 7, 64, 1501]), st.integers(1, 300)
)
def test_fully_connected(kind, rows, depth, columns):
    case = Operands(kind)
    x, weights = case.input("x", (rows, depth)), case.weights((columns, depth), 0)
    y = case.add(layers.FullyConnected(), x, weights, case.bias(columns), depth=depth)
    case.check(case.network.add(layers.Activation("relu"), y))


@settings(max_examples=15)
@given(
    kinds,
    st.sampled_from([((), ()), ((3,), (3,)), ((2, 1), (3,)), ((2,), ())]),
    st.tuples(*[st.sampled_from([1, 5, 16, 37])] * 3),
    st.booleans(),
)
def test_batch_matmul_of_two_inputs(kind, batches, sizes, transposed):
    case, (rows, depth, columns) = Operands(kind), sizes
    a = case.input("a", (*batches[0], rows, depth))
    matrix = (columns, depth) if transposed else (depth, columns)
    b = case.input("b", (*batches[1], *matrix), case.weight_dtype)
    case.check(case.add(layers.BatchMatMul(transpose_b=transposed), a, b, depth=depth))


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@pytest.mark.parametrize("depthwise", [False, True])
def test_raw_sums(kind, depthwise):
    case = Operands(kind)
    x = case.input("x", (1, 9, 10, 24))
    layer = layers.DepthwiseConvolution if depthwise else layers.Convolution2d
    weights = case.weights((3, 3, 24), 2) if depthwise else case.weights((40, 3, 3, 24), 0)
    case.check(case.network.add(layer(padding=layers.SAME), x, weights, dtype=np.int32))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_extreme_operands_neither_saturate_nor_wrap(dtype):
    case, depth, limits = Operands(dtype), 3000, np.iinfo(dtype)
    x = case.input("x", (2, depth))
    case.feeds["x"][:] = [[limits.min], [limits.max]]
    values = np.repeat(np.int8([[-128], [127]]), depth, axis=1)
    weights = case.network.constant(values, quantization=armnn.Quantization(1))
    quantization = armnn.Quantization(300 * depth)
    case.check(case.network.add(layers.FullyConnected(), x, weights, quantization=quantization))


@pytest.mark.parametrize("largest", [64, 65])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_weights_of_a_reduced_range_do_not_saturate(dtype, largest):
    case, limits = Operands(dtype), np.iinfo(dtype)
    x = case.input("x", (7, 50))
    case.feeds["x"][:2] = [[limits.min], [limits.max]]
    values = case.random.integers(-largest, largest, (20, 50), np.int8)
    values[:2] = [[-largest], [largest]]
    weights = case.network.constant(values, quantization=armnn.Quantization(1))
    case.check(case.network.add(layers.FullyConnected(), x, weights, dtype=np.int32))


def test_wide_sums_of_a_depth_that_is_unrolled_three_times():
    case, depth = Operands("int16"), 2 * 3 * 201
    x, weights = case.input("x", (3, depth)), case.weights((20, depth), 0)
    case.check(case.add(layers.FullyConnected(), x, weights, depth=depth))


@pytest.mark.parametrize("scale", [0.5, 1e-12])
def test_small_output_scales_saturate_in_the_right_direction(scale):
    case = Operands("int8")
    x, weights = case.input("x", (9, 4)), case.weights((20, 4), 0)
    quantization = armnn.Quantization(scale, 7)
    case.check(case.network.add(layers.FullyConnected(), x, weights, quantization=quantization))


@pytest.mark.parametrize("shape", [(2, 30, 27, 40), (1, 6, 5, 130)])
@pytest.mark.parametrize("special", [0, np.inf, np.nan])
def test_winograd_keeps_special_values_within_their_windows(shape, special):
    case = Operands("float32")
    x, weights = case.input("x", shape), case.weights((70, 3, 3, shape[3]), 0)
    case.feeds["x"][0, 3, 3, 5] = special
    case.check(case.add(layers.Convolution2d(padding=layers.SAME), x, weights, depth=1))


@pytest.mark.parametrize("kind", ["float32", "uint8"])
def test_fully_connected_with_variable_weights(kind):
    case = Operands(kind)
    x, weights = case.input("x", (2, 5, 9)), case.input("w", (11, 9))
    bias = np.zeros(11, np.int32) if case.quantized else case.input("b", (11,))
    case.check(case.add(layers.FullyConnected(), x, weights, bias, depth=9))


def test_float16_products_sum_in_float32():
    network = armnn.Network()
    x = network.input("x", (1, 1, 1, 4096), np.float16)
    weights, bias = np.ones((2, 1, 1, 4096), np.float16), np.float16([4, -4096])
    network.output("y", network.add(layers.Convolution2d(), x, weights, bias))
    result = load_on("CpuAcc", network, alone=True).run(np.ones(x.shape, np.float16))["y"]
    assert (result.dtype, result.ravel().tolist()) == (np.float16, [4100, 0])


def test_variable_weights_are_declined_with_the_reason():
    case = Operands("int8")
    x, weights = case.input("x", (1, 4, 4, 2)), case.input("w", (3, 1, 1, 2))
    case.network.output("y", case.network.add(layers.Convolution2d(), x, weights))
    (placed,) = load_on("CpuAcc", case.network).placement
    assert placed.backend == "CpuRef"
    assert "constants" in placed.declined["CpuAcc"]


EPILOGUES = {
    "residual": lambda add, y, other: add(
        layers.Activation("relu"), add(layers.Addition(), other, y)
    ),
    "per column": lambda add, y, other: add(
        layers.Prelu(), y, np.linspace(-1, 1, y.shape[-1], dtype=np.float32)
    ),
    "per row": lambda add, y, other: add(
        layers.Multiplication(), y, np.arange(y.shape[-2], dtype=np.float32)[:, None]
    ),
    "used twice": lambda add, y, other: add(
        layers.Multiplication(), y, add(layers.Activation("hard_sigmoid", 0.2, 0.5), y)
    ),
    "too long after a clamp": lambda add, y, other: add(
        layers.Activation("gelu"), add(layers.Activation("relu6"), y)
    ),
}


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("taps", [1, 3])
def test_float_epilogues(epilogue, taps):
    case = Operands("float32")
    x, other = case.input("x", (1, 20, 20, 32)), case.input("other", (1, 20, 20, 20))
    case.feeds["x"] /= taps * 2  # The sums then lie around the bounds of the clamps.
    weights = case.weights((20, taps, taps, 32), 0)
    y = case.add(layers.Convolution2d(padding=layers.SAME), x, weights, depth=1)
    case.check(EPILOGUES[epilogue](case.network.add, y, other))


@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_a_large_batch_goes_through_in_parts(kind):
    case = Operands(kind)
    x, gate = case.input("x", (6, 96, 96, 16)), case.input("gate", (6, 1, 1, 16))
    y = case.add(
        layers.Convolution2d(padding=layers.SAME), x, case.weights((16, 3, 3, 16), 0), depth=144
    )
    side = case.network.add(layers.Multiplication(), y, gate)
    y = case.add(layers.DepthwiseConvolution(), side, case.weights((1, 1, 16), 2), depth=1)
    y = case.network.add(layers.Addition(), y, x)
    both = [case.network.add(layers.Pooling2d("max", (2, 2)), z) for z in (y, side)]
    case.check(case.network.add(layers.Maximum(), *both))


@pytest.mark.parametrize("special", [0, -0.0, np.inf, np.nan])
@pytest.mark.parametrize("weight", [1, np.inf])
def test_one_row_after_a_relu_skips_only_harmless_weights(special, weight):
    case = Operands("float32")
    x, weights = case.input("x", (1, 50)), case.values((150, 50), "float32")
    case.feeds["x"][0, :2] = special, -1
    weights[7, 1] = weight
    x = case.network.add(layers.Activation("relu"), x)
    case.check(case.add(layers.FullyConnected(), x, weights, case.bias(150), depth=1))


@pytest.mark.parametrize("kind", ["float32", "uint8"])
@pytest.mark.parametrize(("taps", "channels"), [(1, 24000), (2, 5000)])
def test_a_great_depth_is_summed_in_slices(kind, taps, channels):
    case = Operands(kind)
    x, weights = case.input("x", (1, 5, 5, channels)), case.weights((70, taps, taps, channels), 0)
    case.check(case.add(layers.Convolution2d(), x, weights, case.bias(70), depth=30000))


@pytest.mark.parametrize(("channels", "columns"), [(3, 1), (3, 2), (3, 8), (16, 3)])
def test_few_float_columns_keep_an_infinity_infinite(channels, columns):
    case = Operands("float32")
    x, weights = case.input("x", (1, 9, 12, channels)), case.weights((columns, 3, 3, channels), 0)
    case.feeds["x"][0, 4, 5, 1] = np.inf
    case.check(
        case.add(layers.Convolution2d(strides=(2, 1)), x, weights, case.bias(columns), depth=1)
    )


def test_one_row_times_transposed_matrices():
    case = Operands("float32")
    a, b = case.input("a", (3, 1, 32)), case.input("b", (2, 3, 21, 32))
    case.check(case.add(layers.BatchMatMul(transpose_b=True), a, b, depth=1))


def test_one_constant_is_packed_apart_for_each_way_it_is_read():
    case = Operands("float32")
    x, weights = case.input("x", (5, 16)), case.weights((16, 16), 0)
    y = case.add(layers.BatchMatMul(), x, weights, depth=1)
    case.check(case.add(layers.BatchMatMul(transpose_b=True), y, weights, depth=1))


@settings(max_examples=25)
@given(
    st.sampled_from([((), ()), ((3,), ()), ((2, 1), (3,))]),
    st.tuples(st.integers(1, 70), st.integers(0, 40), st.integers(1, 40)),
    st.sampled_from(["plain", "transposed", "fully connected"]),
    st.booleans(),
)
def test_products_in_float64(batches, extents, form, is_constant):
    (rows, depth, columns), random = extents, np.random.default_rng(0)
    a = random.standard_normal((*batches[0], rows, depth))
    b = random.standard_normal((*batches[1] * (form != "fully connected"), depth, columns))
    stored, bias = b if form == "plain" else b.swapaxes(-1, -2), random.standard_normal(columns)
    network, feeds = armnn.Network(), {"a": a} | ({} if is_constant else {"b": stored})
    x = network.input("a", a.shape, "float64")
    weights = (
        network.constant(stored) if is_constant else network.input("b", stored.shape, "float64")
    )
    if form == "fully connected":
        y = network.add(layers.FullyConnected(), x, weights, network.constant(bias))
    else:
        y = network.add(layers.BatchMatMul(transpose_b=form == "transposed"), x, weights)
        y = network.add(layers.Addition(), y, network.constant(bias))
    network.output("y", y)
    with guard_pages(), load_on("CpuAcc", network, alone=True) as model:
        np.testing.assert_allclose(model.run(feeds)["y"], a @ b + bias, rtol=0, atol=1e-13)
