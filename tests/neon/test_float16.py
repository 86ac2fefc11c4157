"""Products with `precision="fp16"`: in Arm's instructions, or in LLVM's emulation on x86."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import armnn_core as armnn
from armnn_core import layers
from armnn_core.compiler.parsing import ParseOptions
from armnn_neon.runtime.target import processor, targeting
from armnn_neon.simd import conversions
from armnn_tflite import read_model
from tests.neon.guards import guard_pages
from tests.support.litert import LiteRT, relative_distance
from tests.support.models import model_path
from tests.support.open_sizes import load_open

DENSE = layers.FullyConnected()
SAME = {"padding": layers.SAME}
RELU6, ADD, TIMES = layers.Activation("relu6"), layers.Addition(), layers.Multiplication()
# The descriptor, the shapes of the input and the weights, and the roundings that the bound counts.
PRODUCTS = {
    "one row": (DENSE, (1, 200), (300, 200), 68),
    "odd depth": (DENSE, (13, 135), (21, 135), 67),
    "matrix": (layers.BatchMatMul(), (2, 5, 70), (70, 8), 66),
    "3x3": (layers.Convolution2d(strides=(2, 1), **SAME), (2, 9, 7, 24), (40, 3, 3, 24), 73),
    "first layer": (layers.Convolution2d(**SAME), (1, 6, 6, 3), (16, 3, 3, 3), 73),
    "groups": (layers.Convolution2d(groups=2), (1, 5, 5, 10), (34, 2, 2, 5), 68),
    "depthwise": (layers.DepthwiseConvolution(**SAME), (1, 6, 19, 21), (3, 3, 21), 9),
    "dilated": (layers.DepthwiseConvolution(dilations=(1, 2)), (1, 6, 13, 16), (2, 4, 16), 8),
}


@pytest.fixture(scope="module", autouse=True)
def _half_arithmetic():
    if conversions.multiplies_float16():
        yield
        return
    if "f16c" not in processor().features:
        pytest.skip("this processor can neither multiply float16 nor emulate that")
    with_narrow_registers = replace(processor(), features=frozenset({"f16c"}))  # As Arm's are.
    with pytest.MonkeyPatch.context() as patch, targeting(with_narrow_registers):
        patch.setattr(conversions, "HALF_ARITHMETIC", with_narrow_registers.features)
        yield


def normal(*shape):
    """Values that float16 holds."""
    return np.float32(np.float16(np.random.default_rng(shape).standard_normal(shape)))


def run(draw, x, backend="CpuAcc", kernels="general", precision="fp16", shape=None):
    options = {"backend_options": {"CpuAcc": {"kernels": kernels}}} if backend == "CpuAcc" else {}
    info = armnn.TensorInfo(shape or x.shape, x.dtype)
    with guard_pages(), load_open(backend, draw, info, precision=precision, **options) as model:
        return model.run(x)["output0"]


def product(descriptor, x, *constants, **settings):
    return run(lambda network, y: network.add(descriptor, y, *constants), x, **settings)


def exactly(descriptor, *operands):
    doubles = (x.astype(np.float64) for x in operands)
    return product(descriptor, *doubles, backend="CpuRef", precision="fp32")


def operands_of(name):
    descriptor, x, weights, _ = PRODUCTS[name]
    columns = weights[-1 if isinstance(descriptor, layers.DepthwiseConvolution) else 0]
    return descriptor, normal(*x), normal(*weights), *[normal(columns)] * (name != "matrix")


@pytest.mark.parametrize("name", PRODUCTS)
def test_sums_are_float16_within_the_bound_and_the_same_in_both_kinds_of_kernel(name):
    descriptor, *operands = operands_of(name)
    found, expected = product(descriptor, *operands), exactly(descriptor, *operands)
    magnitudes = exactly(descriptor, *map(np.abs, operands))
    assert (np.abs(found - expected) <= 0.0006 * PRODUCTS[name][-1] * magnitudes).all()
    assert np.linalg.norm(found - expected) < 0.002 * np.linalg.norm(expected)
    assert (found != expected.astype(np.float16)).mean() > 0.2  # As float32 sums would give.
    assert found.tobytes() == product(descriptor, *operands, kernels="specialised").tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", PRODUCTS)
def test_small_integers_are_exact(name):
    descriptor, *operands = operands_of(name)
    whole = [np.rint(x) for x in operands]
    np.testing.assert_array_equal(product(descriptor, *whole), exactly(descriptor, *whole))


@pytest.mark.slow
@given(st.data())
def test_any_window_reads_its_own_inputs_and_no_others(data):
    """Small integers are exact, and a NaN shows where an input arrives."""
    pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))
    taps, strides, dilations = (data.draw(pairs) for _ in range(3))
    channels, columns = (data.draw(st.sampled_from([3, 8, 13, 24, 33, 72])) for _ in range(2))
    kind, weights = layers.Convolution2d, (columns, *taps, channels)
    if data.draw(st.booleans()):
        kind, weights = layers.DepthwiseConvolution, (*taps, channels)
    descriptor = kind(strides=strides, dilations=dilations, **SAME)
    x = np.rint(normal(2, data.draw(st.integers(1, 9)), data.draw(st.integers(1, 30)), channels))
    x.flat[data.draw(st.integers(0, x.size - 1))] = np.nan
    shape = data.draw(st.sampled_from([x.shape, (None, None, None, channels)]))
    found = product(descriptor, x, weights := np.rint(normal(*weights)), shape=shape)
    np.testing.assert_array_equal(found, exactly(descriptor, x, weights))


def test_a_row_has_the_same_bits_in_any_batch():
    descriptor, x, *constants = operands_of("odd depth")
    whole = product(descriptor, x, *constants)
    for rows in 1, 3:
        part = product(descriptor, x[:rows], *constants, shape=(None, x.shape[1]))
        assert part.tobytes() == whole[:rows].tobytes()


def test_the_worst_operands_come_close_to_the_bound():
    """Beside 2,048, each 1 of the first run rounds away. Those of the second are summed apart."""
    x = np.float32([[2048] + [1] * 127])
    assert product(DENSE, x, np.ones((8, 128), np.float32)).tolist() == [[2048 + 64] * 8]


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "expected"), [(16384, 2048), (16385, 2048 + 62)])
def test_a_product_too_deep_for_the_bound_sums_in_float32(depth, expected):
    x = np.float32([[2048] + [1] * 62 + [0] * (depth - 63)])
    assert product(DENSE, x, np.ones((8, depth), np.float32))[0, 0] == expected


@pytest.mark.parametrize("kernels", ["general", "specialised"])
def test_a_partial_sum_that_overflows_gives_infinity_or_nan_in_its_own_outputs(kernels):
    x, weights = np.zeros((4, 128), np.float32), np.ones((8, 128), np.float32)
    x[0, :3] = 40000, 40000, -40000
    x[1, :2], x[1, 64:66] = 40000, -40000
    x[2, :3] = 40000, -40000, 40000
    found = product(DENSE, x, weights, kernels=kernels)
    np.testing.assert_array_equal(found.T, [[np.inf, np.nan, 40000, 0]] * 8)


def test_products_below_the_normal_range_keep_the_bound():
    x, weights = (np.float32(np.float16(normal(rows, 100) * 3e-4)) for rows in (5, 16))
    found, expected = product(DENSE, x, weights), np.float64(x) @ weights.T
    assert (np.abs(found - expected) <= 0.0006 * 66 * (abs(x) @ abs(weights.T)) + 4e-8 * 100).all()
    assert found.any()


def test_it_takes_the_option_and_the_instructions(monkeypatch):
    x, weights = np.float16([[2048] + [1] * 62]), np.ones((8, 63), np.float16)
    assert product(DENSE, x, weights)[0, 0] == 2048
    assert product(DENSE, x, weights, precision="fp32")[0, 0] == 2048 + 62
    monkeypatch.setattr("armnn_neon.lowering.float16.multiplies_float16", lambda: False)
    assert product(DENSE, x, weights)[0, 0] == 2048 + 62


def test_a_transposed_convolution_sums_in_float16_too():
    x, weights = np.float32([2048, 1, 1]).reshape(1, 1, 1, 3), np.ones((8, 2, 2, 3), np.float32)
    assert (product(layers.TransposeConvolution2d(strides=(2, 2)), x, weights) == 2048).all()


@pytest.mark.parametrize(
    "follow",
    [
        lambda network, y, x: network.add(RELU6, y),
        lambda network, y, x: network.add(RELU6, network.add(ADD, y, x)),
        lambda network, y, x: network.add(TIMES, network.add(RELU6, y), np.float32([0.3])),
        lambda network, y, x: network.add(layers.Activation("hard_swish"), y),
    ],
    ids=["clamp", "residual", "scale", "hard swish"],
)
def test_the_layers_after_a_product_round_as_they_would_alone(follow):
    x, weights = normal(11, 24), normal(24, 24)
    x[3, 0] = np.nan
    sums = product(DENSE, x, weights)

    def alone(network, both):
        return follow(network, *network.add_many(layers.Splitter((11, 11), axis=0), both))

    def fused(network, rows):
        return follow(network, network.add(DENSE, rows, weights), rows)

    expected = run(alone, np.concatenate([sums, x]), "CpuRef")
    for kernels in "general", "specialised":
        np.testing.assert_array_equal(run(fused, x, kernels=kernels), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["mobilenet_v1_025_224_float", "mlperf_resnet8_float", "mlperf_vww_float", "blazeface_fp16"],
)
def test_a_real_model_agrees_with_litert(name):
    path = model_path(f"{name}.tflite")
    with path.open("rb") as file:
        source = read_model(file, ParseOptions())  # An emulated Python has no entry points.
    with armnn.load(source, backends=["CpuAcc"], precision="fp16") as model:
        (info,) = model.inputs.values()
        picture = Image.open(model_path("inputs/cat.jpg")).resize(info.shape[2:0:-1])
        x = np.float32(picture)[None] / 127.5 - 1
        outputs = model.run(x).values()
    for found, expected in zip(outputs, LiteRT(path.read_bytes(), "builtin").run(x), strict=True):
        assert relative_distance(found, expected) < 0.02
