"""Quantized forms agree with ONNX Runtime, and run on integers."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as quantizer

import armnn_core as armnn
from tests.support.onnx_models import (
    Fixed,
    assert_agrees,
    declared,
    distance,
    model_of,
    node,
    one_node,
    onnx_runtime,
    random,
    run_on,
)

PRODUCTS = ("Convolution2d", "DepthwiseConvolution", "FullyConnected", "BatchMatMul")
IMAGE = (2, 3, 12, 12)


def products_of(model):
    return [layer for layer in armnn.parse(model).layers if layer.type in PRODUCTS]


def float_network():
    """One of each operator that the quantizer has a form for."""
    nodes = [
        node("Conv", "x,w1,b1", "a", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b"),
        node("Conv", "b,w2,b2", "c", pads=[1, 1, 1, 1], group=8),
        node("LeakyRelu", "c", "d", alpha=0.1),
        node("Add", "b,d", "e"),
        node("Sigmoid", "e", "f"),
        node("Mul", "e,f", "g"),
        node("MaxPool", "g", "h", kernel_shape=[2, 2], strides=[2, 2]),
        node("AveragePool", "g", "i", kernel_shape=[2, 2], strides=[2, 2]),
        node("Concat", "h,i", "j", axis=1),
        node("Resize", "j,,scales", "k"),
        node("GlobalAveragePool", "k", "l"),
        node("Flatten", "l", "m"),
        node("Gemm", "m,w3,b3", "n", transB=1),
        node("MatMul", "n,w4", "y"),
        node("Softmax", "y", "z"),
    ]
    shapes = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (12, 16), "w4": (12, 10)}
    shapes |= {"b1": (8,), "b2": (8,), "b3": (12,)}
    constants = {name: random(*shape) / 4 for name, shape in shapes.items()}
    constants["scales"] = np.float32([1, 1, 2, 2])
    outputs = [declared(name, (2, 10)) for name in "yz"]
    return model_of(nodes, [declared("x", IMAGE)], outputs, constants, opset=21)


class Calibration(quantizer.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": random(*IMAGE, seed=seed)} for seed in range(4)])

    def get_next(self):
        return next(self.batches, None)


def assert_near_onnx_runtime(backend, path, feeds):
    results = run_on(backend, path, feeds, alone=True)
    oracles = [onnx_runtime(path, optimized=optimized)(feeds) for optimized in (False, True)]
    for actual, plain, fused in zip(results, *oracles, strict=True):
        nearest = min(distance(actual, plain), distance(actual, fused))
        assert nearest <= max(3 * distance(plain, fused), 0.05)


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QInt8", "QInt8", True),
        ("QDQ", "QUInt8", "QUInt8", False),
        ("QDQ", "QInt16", "QInt8", True),
        ("QOperator", "QUInt8", "QInt8", True),
        ("QOperator", "QUInt8", "QUInt8", False),
    ],
)
def test_static_quantizer(backend, tmp_path, form, activations, weights, per_channel):
    path = tmp_path / "quantized.onnx"
    quantizer.quantize_static(
        float_network(),
        path,
        Calibration(),
        quant_format=quantizer.QuantFormat[form],
        activation_type=quantizer.QuantType[activations],
        weight_type=quantizer.QuantType[weights],
        per_channel=per_channel,
    )
    assert_near_onnx_runtime(backend, path, {"x": random(*IMAGE)})
    assert [bool(layer.output.quantization) for layer in products_of(path)] == [True] * 4
    with armnn.load(path, backends="CpuRef") as model:
        assert [place.type for place in model.placement].count("Dequantize") == 2  # The outputs.


@pytest.mark.parametrize(("weights", "per_channel"), [("QUInt8", False), ("QInt8", True)])
def test_dynamic_quantizer(backend, tmp_path, weights, per_channel):
    path = tmp_path / "quantized.onnx"
    options = {"weight_type": quantizer.QuantType[weights], "per_channel": per_channel}
    quantizer.quantize_dynamic(float_network(), path, **options)
    assert_near_onnx_runtime(backend, path, {"x": random(*IMAGE)})
    assert [layer.output.dtype for layer in products_of(path)] == [np.int32] * 4


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_lstm(tmp_path, per_channel):
    constants = {"w": random(2, 32, 6) / 3, "r": random(2, 32, 8) / 3}
    nodes = [node("LSTM", "x,w,r", "y", hidden_size=8, direction="bidirectional", name="lstm")]
    feeds, path = {"x": random(5, 2, 6)}, tmp_path / "quantized.onnx"
    model = model_of(nodes, feeds, [declared("y", (5, 2, 2, 8))], constants)
    quantizer.quantize_dynamic(model, path, per_channel=per_channel, reduce_range=True)
    assert [x.op_type for x in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    assert_near_onnx_runtime("CpuRef", path, feeds)


def maybe_fixed(values, fixed):
    return Fixed(values) if fixed else values


@pytest.mark.parametrize("fixed_input_zero", [False, True])
@pytest.mark.parametrize("fixed_weights", [False, True])
@pytest.mark.parametrize("per_channel", [False, True])
def test_integer_products_are_exact(backend, fixed_input_zero, fixed_weights, per_channel):
    x_zero = maybe_fixed(np.uint8(77), fixed_input_zero)
    zeros = random(6, dtype=np.uint8) if per_channel else np.uint8(130)
    a, b = random(2, 3, 9, dtype=np.uint8), random(9, 6, dtype=np.uint8)
    weights, weight_zero = maybe_fixed(b, fixed_weights), maybe_fixed(zeros, fixed_weights)
    assert_agrees(backend, *one_node("MatMulInteger", a, weights, x_zero, weight_zero), alone=True)

    # ONNX Runtime has no ConvInteger with a zero point for each channel, but floats are exact here.
    x, filters = random(2, 4, 5, 5, dtype=np.uint8), random(6, 2, 3, 3, dtype=np.uint8)
    window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    centred = np.float32(x) - 77, np.float32(filters) - np.reshape(zeros, (-1, 1, 1, 1))
    model, feeds = one_node("Conv", *centred, **window)
    case = one_node(
        "ConvInteger", x, maybe_fixed(filters, fixed_weights), x_zero, weight_zero, **window
    )
    np.testing.assert_array_equal(
        run_on(backend, *case, alone=fixed_weights)[0], onnx_runtime(model)(feeds)[0]
    )


def qdq_convolution(bias_nodes, bias_constants, *, after=(), quantized_output=True):
    """DequantizeLinear, Conv with the bias "b", the nodes `after`, and QuantizeLinear."""
    last = after[-1].output[0] if after else "sums"
    nodes = [
        node("DequantizeLinear", "x,x_scale,x_zero", "real"),
        node("DequantizeLinear", "stored,w_scale", "w", axis=0),
        *bias_nodes,
        node("Conv", "real,w,b", "sums", pads=[1, 1, 1, 1]),
        *after,
        node("QuantizeLinear", f"{last},y_scale,y_zero", "y")
        if quantized_output
        else node("Identity", last, "y"),
    ]
    constants = {
        "x_scale": np.float32(0.02),
        "x_zero": np.uint8(120),
        "y_scale": np.float32(0.1),
        "y_zero": np.uint8(100),
        "w_scale": W_SCALES,
        "stored": random(4, 3, 3, 3, dtype=np.int8),
        **bias_constants,
    }
    feeds = {"x": random(1, 3, 6, 6, dtype=np.uint8)}
    return model_of(nodes, feeds, "y", constants).SerializeToString(), feeds


W_SCALES = np.float32([0.004, 0.002, 0.003, 0.001])
DEQUANTIZED_BIAS = [node("DequantizeLinear", "counts,b_scale", "b", axis=0)]
COUNTS = np.int32([9000, -20000, 5, 30000])
BIASES = {
    "in the accumulator's unit": (
        DEQUANTIZED_BIAS,
        {"counts": COUNTS, "b_scale": W_SCALES * np.float32(0.02)},
    ),
    "in another unit": (DEQUANTIZED_BIAS, {"counts": COUNTS, "b_scale": np.float32(3e-4)}),
    "in floats": ([], {"b": np.float32([3, -2, 0.5, 1])}),
}


@pytest.mark.parametrize("bias", BIASES)
def test_any_bias_that_fits_stays_on_integers(bias):
    model, feeds = qdq_convolution(*BIASES[bias])
    assert_agrees("CpuRef", model, feeds, steps=1)
    assert [layer.output.dtype for layer in products_of(model)] == [np.uint8]


def test_a_bias_beyond_the_accumulator_falls_back_to_floats():
    model, feeds = qdq_convolution([], {"b": np.float32([1e6, -1e6, 0, 1])})
    assert_agrees("CpuRef", model, feeds, steps=1)
    assert [layer.output.dtype for layer in products_of(model)] == [np.float32]


def test_clamps_and_movement_before_the_quantization_stay_on_integers():
    after = [
        node("Relu", "sums", "positive"),
        node("MaxPool", "positive", "pooled", kernel_shape=[2, 2]),
        node("Flatten", "pooled", "flat"),
    ]
    model, feeds = qdq_convolution(*BIASES["in floats"], after=after)
    assert_agrees("CpuRef", model, feeds, steps=1)
    assert all(layer.output.dtype == np.uint8 for layer in armnn.parse(model).layers)


def test_a_product_with_a_float_result_still_multiplies_integers(backend):
    model, feeds = qdq_convolution(*BIASES["in the accumulator's unit"], quantized_output=False)
    assert_agrees(backend, model, feeds, alone=True)
    assert [layer.output.dtype for layer in products_of(model)] == [np.int32]


def test_weights_quantized_in_the_graph_are_quantized_at_load():
    """Quantization-aware training exports float weights, followed by the pair of operators."""
    nodes = [
        node("DequantizeLinear", "x,scale", "real"),
        node("QuantizeLinear", "floats,w_scale,w_zero", "stored", axis=1),
        node("DequantizeLinear", "stored,w_scale,w_zero", "w", axis=1),
        node("MatMul", "real,w", "sums"),
        node("QuantizeLinear", "sums,scale,zero", "y"),
    ]
    constants = {"scale": np.float32(0.05), "zero": np.int8(3), "floats": random(7, 4) / 8}
    constants |= {"w_scale": W_SCALES, "w_zero": np.zeros(4, np.int8)}
    feeds = {"x": random(3, 7, dtype=np.int8)}
    model = model_of(nodes, feeds, "y", constants).SerializeToString()
    assert_agrees("CpuRef", model, feeds, steps=1)
    assert [layer.inputs[1].dtype for layer in products_of(model)] == [np.int8]


@pytest.mark.parametrize("scale", [0.0, -0.5, np.inf])
def test_scales_that_no_tensor_type_holds_are_plain_arithmetic(scale):
    x = np.int8([-128, -1, 5, 127])
    assert_agrees("CpuRef", *one_node("DequantizeLinear", x, Fixed(np.float32(scale))))


def test_qlinear_where():
    a, b = (random(3, 4, dtype=np.uint8, seed=seed) for seed in (0, 1))
    pairs = [
        (Fixed(np.float32(scale)), Fixed(np.uint8(zero)))
        for scale, zero in [(0.1, 3), (0.2, 99), (0.15, 50)]
    ]
    case = one_node("com.microsoft.QLinearWhere", a > 128, a, *pairs[0], b, *pairs[1], *pairs[2])
    assert_agrees("CpuRef", *case, steps=1)


def test_integer_convolution_in_three_dimensions_and_groups():
    x, filters = random(1, 4, 3, 4, 5, dtype=np.uint8), random(6, 2, 2, 2, 2, dtype=np.uint8)
    operands = x, Fixed(filters), np.uint8(9), Fixed(np.uint8(140))
    assert_agrees("CpuRef", *one_node("ConvInteger", *operands, group=2, pads=[1] * 6))
