"""Depthwise and Winograd convolutions, pooling and resizing, with open batch, height and width."""

import gc
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_core.graph.weights import Weight
from armnn_neon.kernels import kernel
from armnn_neon.lowering import depthwise_dot, winograd
from armnn_neon.runtime import arena
from armnn_neon.simd import FLOAT_PRODUCT, Product
from armnn_tools.conformance.cases import SMALL_CASES
from tests.neon.guards import guard_pages
from tests.neon.spelled_out import BYTES
from tests.neon.test_products import Operands
from tests.support.open_sizes import check_with_open_sizes, load_open, programs_made

TYPES = ("DepthwiseConvolution/", "Pooling2d/", "ResizeBilinear/")
WINDOW_CASES = [x for x in SMALL_CASES if x.name.startswith(TYPES) and "variable" not in x.name]
few = settings(max_examples=12)
extents = st.sampled_from([7, 1, 2, 3, 8, 12, 13, 29, 70, 0])
shape_lists = st.lists(
    st.tuples(st.sampled_from([1, 1, 2, 5, 0]), extents, extents), min_size=4, max_size=6
)


@pytest.mark.parametrize("case", WINDOW_CASES, ids=str)
def test_case(case):
    with guard_pages():
        check_with_open_sizes(case, "CpuAcc")


def check(draw, channels, shapes, kind="float32", *, steps=0):
    """`draw(operands, x)` on images of these shapes: one program, and no later kernel."""
    numbers = Operands(kind)
    dtype = numbers.input_dtype
    info = armnn.TensorInfo((None, None, None, channels), dtype, numbers.quantization(dtype, 1))

    def drawn(network, x):
        operands = Operands(kind)
        operands.network = network
        return draw(operands, x)

    cases = []
    with load_open("CpuRef", drawn, info) as reference:
        for x in (numbers.values((*shape, channels), dtype) for shape in [(1, 9, 9), *shapes]):
            try:
                cases.append((x, reference.run(x)["output0"]))
            except armnn.LayerValidationException as error:
                assert "does not fit" in str(error) or "at least 1" in str(error)
    with guard_pages(), programs_made() as programs, load_open("CpuAcc", drawn, info) as model:
        model.run(cases[0][0])
        with mock.patch.object(kernel.Kernel, "bind", side_effect=AssertionError):
            for x, expected in cases:
                size = np.abs(expected[np.isfinite(expected)], dtype=float).max(initial=0)
                limit = steps if numbers.quantized else 2e-5 * size
                actual = model.run(x)["output0"]
                np.testing.assert_allclose(actual, expected, 0, limit, err_msg=str(x.shape))
    assert programs == [{}]


@st.composite
def windows(draw):
    def pair(*values):
        return draw(st.tuples(st.sampled_from(values), st.sampled_from(values)))

    padding = draw(st.sampled_from([layers.SAME, (pair(1, 0, 4), pair(1, 0, 4))]))
    fields = {"strides": pair(1, 2, 3), "dilations": pair(1, 1, 2), "padding": padding}
    return pair(3, 1, 2, 5), fields


def depthwise(window, channels):
    taps, fields = window

    def draw(case, x):
        weights, bias = case.weights((*taps, channels), 2), case.bias(channels)
        return case.add(layers.DepthwiseConvolution(**fields), x, weights, bias, depth=9)

    return draw


@few
@given(st.sampled_from(["float32", "int8", "uint8", "int16"]), windows(), shape_lists, st.data())
def test_depthwise_convolution(kind, window, shapes, data):
    channels, multiplier = data.draw(st.sampled_from([(16, 1), (3, 1), (13, 1), (5, 2)]))
    check(depthwise(window, channels * multiplier), channels, shapes, kind)


@few
@given(st.sampled_from(["int8", "uint8"]), windows(), shape_lists, st.sampled_from([4, 24, 500]))
def test_depthwise_convolution_by_dot_products(kind, window, shapes, channels):
    with mock.patch.object(depthwise_dot, "integer_product", return_value=BYTES):
        check(depthwise(window, channels), channels, shapes, kind)
        case = Operands(kind)
        case.check(depthwise(window, channels)(case, case.input("x", (2, 9, 37, channels))))


@few
@given(
    st.sampled_from(["float32", "uint8"]),
    st.sampled_from(["max", "average"]),
    windows(),
    st.sampled_from([16, 1, 3, 40]),
    shape_lists,
    st.booleans(),
)
def test_pooling(kind, function, window, channels, shapes, counts_padding):
    size, fields = window
    if counts_padding and fields["padding"] != layers.SAME:
        fields["counted_padding"] = fields["padding"]
    pooling = layers.Pooling2d(function, size, **fields)
    check(lambda case, x: case.network.add(pooling, x), channels, shapes, kind)


@settings(max_examples=6)
@given(st.sampled_from(["float32", "int8"]), st.sampled_from([1, 3, 21]), shape_lists, st.data())
def test_resize(kind, channels, shapes, data):
    convention = data.draw(st.sampled_from(["align_corners", "half_pixel_centers"]))

    def draw(case, x):
        size = (2 * x.shape[1], (x.shape[2] + 1) // 2)
        return case.network.add(layers.ResizeBilinear(size, **{convention: True}), x)

    check(draw, channels, shapes, kind, steps=1)


def convolution(case, x, columns, padding=layers.SAME):
    weights, bias = case.weights((columns, 3, 3, x.shape[3]), 0), case.bias(columns)
    return case.add(layers.Convolution2d(padding=padding), x, weights, bias, depth=1)


@settings(max_examples=5)
@given(st.sampled_from([32, 45]), st.sampled_from([layers.SAME, ((0, 2), (3, 0))]), shape_lists)
def test_winograd(channels, padding, shapes):
    with mock.patch.object(winograd, "add_winograd", wraps=winograd.add_winograd) as added:
        check(lambda case, x: convolution(case, x, 40, padding), channels, shapes)
    assert added.called


@few
@given(windows(), st.sampled_from([(3, 5), (16, 1), (1, 9), (2, 40)]), st.booleans(), shape_lists)
def test_weights_that_are_computed(window, channels, is_depthwise, shapes):
    (taps, fields), (groups, columns) = window, channels

    def draw(case, x):
        if is_depthwise:
            descriptor, shape = layers.DepthwiseConvolution(**fields), (*taps, groups * columns)
        else:
            descriptor = layers.Convolution2d(groups=groups, **fields)
            shape = (groups * columns, *taps, 3)
        level = case.network.add(layers.Reduce("sum", (0, 1, 2, 3)), x)
        sign = case.network.add(layers.Sign(), level)
        weights = case.network.add(layers.Addition(), case.weights(shape, 0), sign)
        return case.network.add(descriptor, x, weights, case.bias(groups * columns))

    check(draw, groups * (1 if is_depthwise else 3), shapes)


def test_batches_in_parts():
    def draw(case, x):
        y = depthwise(((3, 3), {"padding": layers.SAME}), 16)(case, x)
        y = case.network.add(layers.Pooling2d("max", (2, 2), padding=layers.SAME), y)
        return case.network.add(layers.Addition(), x, y)

    check(draw, 16, [(11, 50, 50), (3, 130, 120), (0, 50, 50), (101, 9, 30), (2, 3, 3)])


def two_programs(descriptor, weights):
    """A model that makes another program for images of more than 30 rows."""

    def draw(network, x):
        y = network.add(descriptor, x, weights, dtype=np.int32 if x.quantization else None)
        return network.add(layers.Permute((0, 2, 1, 3)), y) if x.shape[1] > 30 else y

    quantization = armnn.Quantization(1, 3) if weights.quantization else None
    info = armnn.TensorInfo((1, None, None, weights.shape[-1]), weights.dtype, quantization)
    return load_open("CpuAcc", draw, info)


@pytest.mark.parametrize(
    ("descriptor", "kind", "shape", "product"),
    [
        (layers.Convolution2d(), "float32", (70, 3, 3, 32), None),
        (layers.DepthwiseConvolution(), "float32", (5, 3, 301), None),
        (layers.DepthwiseConvolution(), "int8", (5, 3, 301), Product("int16", "int16", 1)),
        (layers.DepthwiseConvolution(), "uint8", (5, 3, 301), BYTES),
    ],
)
def test_weights_are_read_once_and_can_be_restored(descriptor, kind, shape, product):
    weights = Operands(kind).weights(shape, 2)
    original = weights.data.copy()
    with (
        mock.patch.object(depthwise_dot, "integer_product", return_value=BYTES or FLOAT_PRODUCT),
        programs_made() as programs,
        two_programs(descriptor, weights) as model,
    ):
        model.run(np.ones((1, 9, 9, shape[-1]), weights.dtype))
        with mock.patch.object(Weight, "memory", side_effect=AssertionError):
            model.run(np.ones((1, 40, 9, shape[-1]), weights.dtype))
        assert programs == [{}, {}]
        np.testing.assert_array_equal(weights.data, original)


@pytest.mark.usefixtures("traceable_weights")
def test_a_winograd_layer_holds_its_own_form_and_one_direct_form():
    def run():
        weights = Operands("float32").weights((384, 3, 3, 256), 0)
        model = two_programs(layers.Convolution2d(), weights)
        model.run(np.ones((1, 6, 6, 256), np.float32))
        return model, weights.info.nbytes

    run()  # Compiling is slow while memory is traced.
    tracemalloc.start(2)
    try:
        _model, nbytes = run()
        gc.collect()
        no_scratch = tracemalloc.Filter(False, arena.__file__, all_frames=True)
        traces = tracemalloc.take_snapshot().filter_traces([no_scratch]).traces
        blocks = [trace.size / nbytes for trace in traces]
    finally:
        tracemalloc.stop()
    # 38 points stand for 9 taps.
    assert sorted(size for size in blocks if size >= 1) == pytest.approx([1, 38 / 9], abs=0.01)
