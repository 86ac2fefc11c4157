"""Products with open sizes: one program and one copy of the weights, for any sequence of shapes."""

import gc
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_core.compiler.parsing import constant
from armnn_neon.kernels import kernel
from armnn_neon.lowering.packing import Packed
from armnn_tools.conformance.cases import SMALL_CASES
from tests.neon.guards import guard_pages
from tests.neon.test_conformance import LEFT_TO_CPUREF
from tests.neon.test_products import KINDS, Operands, kinds
from tests.support.backends import load_on
from tests.support.open_sizes import check_with_open_sizes, load_open, programs_made

TYPES = ("Convolution2d/", "FullyConnected/", "BatchMatMul/")
# A convolution's weights must have a fixed shape.
NOT_OPENED = (*LEFT_TO_CPUREF, "Convolution2d/float32/variable weights")
PRODUCTS = [
    x for x in SMALL_CASES if x.name.startswith(TYPES) and not x.name.startswith(NOT_OPENED)
]
lengths = st.sampled_from([1, 0, 2, 3, 5, 7, 13, 16, 17, 24, 25, 41, 100])


class OpenOperands(Operands):
    def info(self, shape, dtype=None):
        dtype = dtype or self.input_dtype
        return armnn.TensorInfo(shape, dtype, self.quantization(dtype, 1))

    def product(self, descriptor, *constants, depth):
        """What draws the product of a network's inputs and `constants`."""
        quantization = self.quantization(self.input_dtype, 150 * depth**0.5)
        return lambda network, *inputs: network.add(
            descriptor, *inputs, *constants, quantization=quantization
        )

    def check_shapes(self, draw, infos, calls):
        """CpuAcc agrees with CpuRef on each call, with the program and kernels of the first."""
        feeds = [[self.values(s, x.dtype.name) for s, x in zip(call, infos)] for call in calls]
        with load_open("CpuRef", draw, *infos) as reference:
            expected = [reference.run(*arrays)["output0"] for arrays in feeds]
        with guard_pages(), programs_made() as made, load_open("CpuAcc", draw, *infos) as model:
            found = [model.run(*feeds[0])["output0"]]
            with mock.patch.object(kernel.Kernel, "bind", side_effect=AssertionError):
                found += [model.run(*arrays)["output0"] for arrays in feeds[1:]]
        assert made == [{}]
        for call, actual, wanted in zip(calls, found, expected):
            tolerance = 0 if self.quantized else 2e-5 * np.abs(wanted).max(initial=0)
            assert actual.shape == wanted.shape
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance, err_msg=str(call))


@pytest.mark.parametrize("case", PRODUCTS[::7], ids=str)
def test_some_cases(case):
    with guard_pages():
        check_with_open_sizes(case, "CpuAcc")


@settings(max_examples=10)
@given(
    kinds,
    st.sampled_from([1, 7, 64, 258, 9001]),
    st.sampled_from([100, 1, 10, 48, 260]),
    st.lists(st.tuples(st.integers(1, 3), lengths), min_size=6, max_size=8),
)
def test_fully_connected(kind, depth, columns, shapes):
    case = OpenOperands(kind)
    constants = case.weights((columns, depth), 0), case.bias(columns)
    draw = case.product(layers.FullyConnected(), *constants, depth=depth)
    calls = [[(*shape, depth)] for shape in [*shapes, (1, 1)]]
    case.check_shapes(draw, [case.info((None, None, depth))], calls)


@settings(max_examples=12)
@given(
    kinds,
    st.sampled_from([(3, 3), (1, 1), (1, 5), (2, 1)]),
    st.sampled_from([(1, 1), (2, 2), (1, 3)]),
    st.sampled_from([(3, 16, 1), (8, 2, 1), (5, 20, 3), (1, 33, 1)]),
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 2), lengths, lengths), min_size=5, max_size=7),
)
def test_convolution(kind, taps, strides, widths, padded, shapes):
    case, (channels, columns, groups) = OpenOperands(kind), widths
    fields = {"padding": layers.SAME} if padded else {}
    convolution = layers.Convolution2d(strides=strides, groups=groups, **fields)
    constants = case.weights((columns * groups, *taps, channels), 0), case.bias(columns * groups)
    draw = case.product(convolution, *constants, depth=channels * np.prod(taps))
    least = (1, 1) if padded else taps
    calls = [[(n, *map(max, size, least), channels * groups)] for n, *size in shapes]
    case.check_shapes(draw, [case.info((None, None, None, channels * groups))], calls)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("kind", "fixed"),
    [("float32", {}), ("float32", {"depth": 24}), ("float32", {"columns": 20}), ("uint8", {})],
)
@settings(max_examples=2)
@given(st.lists(st.tuples(st.integers(1, 3), lengths, lengths, lengths), min_size=20, max_size=30))
def test_batch_matmul(kind, fixed, transposed, shapes):
    def operand_shapes(batch, rows, depth, columns):
        depth, columns = fixed.get("depth", depth), fixed.get("columns", columns)
        matrix = (columns, depth) if transposed else (depth, columns)
        return (batch, 2, rows, depth), (batch, 1, *matrix)

    case = OpenOperands(kind)
    infos = list(map(case.info, operand_shapes(None, None, None, None)))
    draw = case.product(layers.BatchMatMul(transpose_b=transposed), depth=20)
    shapes = [(2, 3, 4, 5), *shapes, (1, 1, 0, 30), (1, 1, 9, 30), (1, 9, 0, 30), (1, 1, 9, 2)]
    case.check_shapes(draw, infos, [operand_shapes(*shape) for shape in shapes])


def test_integer_sums_are_corrected_and_scaled_in_the_epilogue():
    case = OpenOperands("uint8 x int8")
    weights, totals = case.weights((40, 30), 0), case.values(40, "int8").astype(np.int32)

    def draw(network, x, zero, scale):
        sums = network.add(layers.FullyConnected(), x, weights, dtype=np.int32)
        sums = network.add(layers.Subtraction(), sums, totals)
        sums = network.add(layers.Addition(), sums, network.add(layers.Cast(), zero, dtype="int32"))
        real = network.add(layers.Cast(), sums, dtype=np.float32)
        return network.add(layers.Multiplication(), real, scale)

    infos = case.info((None, 30)), armnn.TensorInfo((1,), np.uint8), armnn.TensorInfo((1,))
    case.check_shapes(draw, infos, [[(rows, 30), (1,), (1,)] for rows in (7, 1, 20)])


def test_wide_weights_with_a_zero_point():
    case = OpenOperands("uint8")
    draw = case.product(layers.FullyConnected(), case.weights((270, 33), 0), depth=33)
    case.check_shapes(draw, [case.info((None, 33))], [[(rows, 33)] for rows in (7, 1, 2, 50)])


def test_one_row_of_an_open_batch_after_a_relu():
    case = OpenOperands("float32")
    product = case.product(layers.FullyConnected(), case.weights((150, 50), 0), depth=50)

    def draw(network, x):
        return product(network, network.add(layers.Activation("relu"), x))

    case.check_shapes(draw, [case.info((None, 50))], [[(rows, 50)] for rows in (1, 9, 1)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "groups"), [((70, 3, 2, 13), 1), ((66, 1, 5, 21), 3), ((60, 3, 3, 27), 30)]
)
def test_packing_is_undone_bit_for_bit(kind, shape, groups):
    case = Operands(kind)
    x, weights = case.input("x", (1, 4, 6, shape[3] * groups)), case.weights(shape, 0)
    original = weights.data.tobytes()
    case.network.output("y", case.add(layers.Convolution2d(groups=groups), x, weights, depth=1))
    with mock.patch.object(Packed, "unpack", autospec=True, side_effect=Packed.unpack) as unpack:
        load_on("CpuAcc", case.network, alone=True).run(case.feeds)
        assert pickle.loads(pickle.dumps(weights)).data.tobytes() == original
    assert unpack.call_count == 1


@pytest.mark.parametrize("kind", ["float32", "int8", "uint8", "int16"])
@pytest.mark.usefixtures("traceable_weights")
def test_weights_are_held_once_and_never_unpacked_for_other_programs(kind):
    case = OpenOperands(kind)

    def run(rows):
        product = case.product(layers.BatchMatMul(), weights, depth=1000)
        models.append(load_open("CpuAcc", product, case.info((rows, 1000))))
        models[-1].run(case.values((rows or 5, 1000), case.input_dtype))

    def new_weights():
        zero_point = 100 if kind == "uint8" else 0
        quantization = armnn.Quantization(1, zero_point) if case.quantized else None
        return constant(case.values((1000, 4000), case.weight_dtype), quantization)

    models, weights = [], new_weights()
    for rows in None, 1, 30:  # Compiling the kernels takes memory of its own.
        run(rows)
    tracemalloc.start()
    try:
        weights = new_weights()
        with mock.patch.object(Packed, "unpack", side_effect=AssertionError("unpacked")):
            for rows in None, 1, 30:
                run(rows)
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1.3 * weights.info.nbytes
    assert peak < 2.5 * weights.info.nbytes
