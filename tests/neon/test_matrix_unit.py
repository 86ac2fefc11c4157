"""Products on AMX: emulated on any x86, and on the unit itself where there is one."""

import contextlib
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.catalogue.products import _on_matrix_unit
from armnn_neon.compiler.machine_code import image_of
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.matrix_attention import Rounded
from armnn_neon.runtime import target
from armnn_neon.runtime.formulas.matrix_gemm import MatrixCosts, cut_matrix_product
from armnn_neon.simd.matrix_unit import matrix_unit
from armnn_neon.simd.tracing import trace
from tests.neon import test_bfloat16 as floats
from tests.neon.guards import guard_pages
from tests.neon.spelled_out import emulated_matrix_unit
from tests.neon.test_attention import DECODING, attentions, check_attention
from tests.neon.test_bfloat16 import FULLY_CONNECTED, check_rounded, normal
from tests.neon.test_open_products import OpenOperands
from tests.neon.test_products import Operands
from tests.support.open_sizes import load_open

pytestmark = pytest.mark.skipif(target.host().family != "x86", reason="AMX is x86's")
needs_amx = pytest.mark.skipif(not matrix_unit(), reason="this processor has no AMX")
KINDS = ("general", "specialised")
few = settings(max_examples=12)
kinds = st.sampled_from(["int8", "uint8", "uint8 x int8"])
row_counts = st.sampled_from([8, 15, 17, 32, 33, 50, 600])
column_counts = st.sampled_from([32, 33, 64, 100])


@pytest.fixture(
    scope="module",
    params=[emulated_matrix_unit, pytest.param(contextlib.nullcontext, marks=needs_amx)],
    ids=["emulated", "real"],
)
def on_unit(request):
    """Makes a block, in which some product must be given to the unit."""

    @contextlib.contextmanager
    def block():
        with (
            request.param(),
            mock.patch.object(Plan, "add", autospec=True, side_effect=Plan.add) as add,
        ):
            yield
        steps = [call.kwargs for call in add.call_args_list]
        assert any("unit" in x or isinstance(x.get("products"), Rounded) for x in steps)

    return block


@few
@given(kinds, row_counts, st.sampled_from([61, 64, 65, 130, 192, 1501]), column_counts)
def test_fully_connected_bytes(on_unit, kind, rows, depth, columns):
    case = Operands(kind)
    x, weights = case.input("x", (rows, depth)), case.weights((columns, depth), 0)
    with on_unit():
        case.check(case.add(FULLY_CONNECTED, x, weights, case.bias(columns), depth=depth))


@few
@given(kinds, st.sampled_from([7, 8, 30, 64]), column_counts, st.integers(1, 2), st.integers(1, 2))
def test_convolution_of_bytes(on_unit, kind, channels, columns, stride, dilation):
    case = Operands(kind)
    x, weights = case.input("x", (2, 9, 11, channels)), case.weights((columns, 3, 3, channels), 0)
    fields = {"strides": (stride, 1), "dilations": (1, dilation), "padding": layers.SAME}
    y = case.add(layers.Convolution2d(**fields), x, weights, case.bias(columns), depth=9 * channels)
    with on_unit():
        case.check(y)


@pytest.mark.parametrize("depth", [200, 70_000])
def test_extreme_bytes_give_exact_sums(on_unit, depth):
    case = Operands("int8")
    x = case.input("x", (9, depth))
    case.feeds["x"][:2] = [[-128], [127]]
    values = np.repeat(np.int8([[-128], [127]] * 17), depth, axis=1)
    values[:, 60_000:] = 0
    weights = case.network.constant(values, quantization=armnn.Quantization(1))
    with on_unit():
        case.check(case.network.add(FULLY_CONNECTED, x, weights, dtype=np.int32))


def test_open_rows_cross_between_vector_registers_and_the_unit(on_unit):
    case = OpenOperands("uint8")
    draw = case.product(FULLY_CONNECTED, case.weights((70, 100), 0), case.bias(70), depth=100)
    calls = [[(rows, 100)] for rows in (40, 1, 0, 2, 7, 8, 16, 17, 700, 3)]
    with on_unit():
        case.check_shapes(draw, [case.info((None, 100))], calls)


@few
@given(row_counts | st.just(2), st.sampled_from([32, 34, 64, 100, 770]), column_counts)
def test_fully_connected_bfloat16(on_unit, rows, depth, columns):
    with on_unit():
        check_rounded(FULLY_CONNECTED, normal(rows, depth), normal(columns, depth), normal(columns))


def test_open_rows_of_bfloat16(on_unit):
    weights, info = normal(70, 100), armnn.TensorInfo((None, 100))

    def draw(network, x):
        return network.add(FULLY_CONNECTED, x, weights)

    with on_unit(), guard_pages(), load_open("CpuAcc", draw, info, precision="bf16") as model:
        for x in (normal(rows, 100) for rows in (40, 1, 0, 2, 17, 700)):
            expected = floats.rounded(x) @ floats.rounded(weights).T
            np.testing.assert_allclose(model.run(x)["output0"], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("channels", [4, 40])
def test_convolution_of_bfloat16(on_unit, channels):
    convolution = layers.Convolution2d(padding=layers.SAME)
    with on_unit():
        check_rounded(convolution, normal(2, 20, 19, channels), normal(48, 3, 3, channels))


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_special_inputs_where_two_registers_overlap(on_unit, special):
    with on_unit():
        floats.test_infinity_and_nan_reach_only_their_own_sums(0, special, 100)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_both_kinds_of_kernel_give_the_same_bits_after_a_gelu(on_unit, is_quantized):
    case = OpenOperands("uint8 x int8" if is_quantized else "float32")
    weights, info = case.weights((70, 100), 0), case.info((45, 100))
    x, other = case.values(info.shape, info.dtype.name), normal(45, 70)

    def draw(network, given):
        y = network.add(FULLY_CONNECTED, given, weights, dtype="i4" if is_quantized else "f4")
        if is_quantized:
            y = network.add(layers.Cast(), y, dtype=np.float32)
            y = network.add(layers.Multiplication(), y, np.float32(1e-4))
        return network.add(layers.Addition(), network.add(layers.Activation("gelu"), y), other)

    def result(backend, **options):
        with load_open(backend, draw, info, precision="bf16", **options) as model:
            return model.run(x)["output0"]

    with on_unit(), guard_pages():
        general, special = (
            result("CpuAcc", backend_options={"CpuAcc": {"kernels": kernels}}) for kernels in KINDS
        )
    assert general.tobytes() == special.tobytes()
    np.testing.assert_allclose(
        general, result("CpuRef"), rtol=0, atol=1e-4 if is_quantized else 0.3
    )


PROMPTS = [(2, 24, 24, 0), (1, 33, 1, 16), (1, 65, 65, 63), (1, 300, 300, 131), (1, 40, 0, 0)]


@settings(max_examples=5)
@given(attentions(), st.sampled_from([(2, 2), (9, 3)]), st.sampled_from([(32, 96), (160, 32)]))
@example(layers.Attention(0.125, past=0, causal=True, window=150), (4, 2), (64, 64))
def test_attention(on_unit, layer, heads, depths):
    """The scores have the variance 1, and rounding moves a result by about 2**-8."""
    layer = replace(layer, scale=depths[0] ** -0.5, bfloat16=True)
    with on_unit():
        check_attention(layer, heads, depths, (1, 0, 1), PROMPTS + DECODING, 2, tolerance=0.03)


def test_attention_has_the_same_bits_in_both_kinds_of_kernel_and_keeps_its_bound(on_unit):
    arrays = [normal(2, count, 3, 64) * gain for count, gain in ((50, 1), (140, 3), (140, -1))]
    infos = [armnn.TensorInfo(x.shape) for x in arrays]

    def result(backend, **options):
        def draw(network, *inputs):
            return network.add(layers.Attention(0.1), *inputs)

        with load_open(backend, draw, *infos, precision="bf16", **options) as model:
            return model.run(*arrays)["output0"]

    with on_unit():
        general, special = (
            result("CpuAcc", backend_options={"CpuAcc": {"kernels": x}}) for x in KINDS
        )
    assert general.tobytes() == special.tobytes()
    shift = (
        0.008 * 0.1 * np.einsum("bshd,bthd->bsht", *map(np.abs, arrays[:2])).max(-1, keepdims=True)
    )
    bound = (np.expm1(2 * shift) + 0.008) * np.abs(arrays[2]).max(1, keepdims=True)
    assert (np.abs(general - result("CpuRef")) <= bound).all()


@given(st.integers(1, 64), st.integers(0, 3000), st.integers(1, 100), st.integers(1, 100))
def test_every_task_has_rows_and_blocks_and_room_for_them(threads, height, width, blocks):
    parts = cut_matrix_product(MatrixCosts(32, 3072), threads, height, width, blocks)
    units = -(-max(height, 1) // parts.band_unit)
    assert 1 <= parts.bands <= units
    assert 1 <= parts.splits <= blocks
    assert parts.tallest >= min(-(-units // parts.bands) * parts.band_unit, height)


def test_the_real_instructions_compile():
    plain = target.Processor.of("linux", "x86_64", "avx512-vnni")
    features = plain.features | target.PRODUCT_EXTRAS["avx512-vnni"]
    with target.targeting(target.Processor("linux", "x86", features)):
        codes = [image_of(str(trace(x.body, x.symbol))).code for x in _on_matrix_unit()]
    # The first product of each, into register 0 from 4 and 6: tdpbusd, and tdpbf16ps.
    for code, instruction in zip(codes, ("c4e2495ec4", "c4e24a5cc4"), strict=True):
        assert bytes.fromhex(instruction) in code


SMALL_SIGNAL_STACK = """
import ctypes, numpy as np, armnn_core as armnn
memory = ctypes.create_string_buffer(8192)
stack = (ctypes.c_size_t * 3)(ctypes.addressof(memory), 0, len(memory))
assert ctypes.CDLL(None).sigaltstack(stack, None) == 0
network, unit = armnn.Network(), armnn.Quantization(1)
x = network.input("x", (40, 64), np.uint8, quantization=unit)
weights = network.constant(np.ones((64, 64), np.int8), quantization=unit)
network.output("y", network.add(armnn.layers.FullyConnected(), x, weights, dtype=np.int32))
print(armnn.load(network, backends=["CpuAcc"]).run(np.ones((40, 64), np.uint8))["y"].min())
from armnn_neon.simd.matrix_unit import matrix_unit
print(matrix_unit())
"""


@needs_amx
def test_a_process_that_linux_refuses_uses_vnni():
    printed = subprocess.check_output([sys.executable, "-c", SMALL_SIGNAL_STACK], text=True)
    assert printed.split() == ["64", "None"]
