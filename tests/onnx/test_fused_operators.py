"""What ONNX Runtime's optimizer fuses, against ONNX Runtime."""

import numpy as np
import pytest

from tests.support.onnx_models import Fixed, assert_agrees, one_node, random


def agrees(operator, *arguments, **attributes):
    assert_agrees("CpuRef", *one_node(f"com.microsoft.{operator}", *arguments, **attributes))


def vectors(count, size=8):
    return [Fixed(random(size, seed=seed)) for seed in range(count)]


@pytest.mark.parametrize("axis", [1, -1])
def test_simplified_layer_normalization(axis):
    x = random(2, 3, 8)
    operands = x, Fixed(random(*x.shape[axis:]))
    model = one_node("SimplifiedLayerNormalization", *operands, outputs="y,factor", axis=axis)
    assert_agrees("CpuRef", *model)


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("kind", "parameters"), [("", 1), ("", 3), ("Simplified", 1), ("Simplified", 2)]
)
def test_skip_layer_normalization(kind, parameters, skip):
    operands = random(2, 3, 8, seed=1) / 1000, random(*skip) / 1000, *vectors(parameters)
    agrees(f"Skip{kind}LayerNormalization", *operands, outputs="y,mean,factor,sum")


@pytest.mark.parametrize("full", [False, True])
def test_embed_layer_normalization(full):
    ids = np.array([[1, 0, 1], [1, 1, 0]], np.int32)
    tables = Fixed(random(9, 8)), Fixed(random(5, 8)), Fixed(random(2, 8)) if full else None
    rest = [np.array([[1, 1, 1], [1, 0, 0]], np.int32), ids * 4] if full else []
    operands = ids * 7, ids if full else None, *tables, *vectors(2), *rest
    agrees("EmbedLayerNormalization", *operands, outputs="y,lengths,sum")


@pytest.mark.parametrize(
    ("operator", "biases"), [("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)]
)
def test_gelu(operator, biases):
    agrees(operator, 3 * random(2, 3, 8), *vectors(biases))


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_mat_mul(flag):
    agrees("FusedMatMul", random(3, 3, 3, 3), random(3, 3, 3, 3, seed=1), alpha=0.5, **{flag: 1})


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.1]),
        ("Clip", [0.0, 2.0]),
        ("HardSigmoid", [0.2, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    operands = random(1, 3, 5, 5), Fixed(random(8, 3, 3, 3)), *vectors(1), random(1, 8, 3, 3)
    more = {"activation_params": parameters} if parameters else {}
    agrees("FusedConv", *operands, activation=activation, **more)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, ["alpha"]) for name in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")),
        *((name, []) for name in ("Softplus", "Softsign")),
        ("HardSigmoid", ["alpha", "beta"]),
        ("Selu", ["alpha", "gamma"]),
    ],
)
def test_fused_gemm(activation, parameters):
    operands = random(2, 3), Fixed(random(3, 8)), *vectors(1)
    numbers = {f"activation_{name}": x for name, x in zip(parameters, (0.3, 0.6))}
    agrees("FusedGemm", *operands, activation=activation, **numbers)


@pytest.mark.parametrize("bias", [(3,), (1,), (3, 1), (3, 3)])
def test_the_bias_of_a_quantized_gemm_broadcasts(bias):
    a = random(3, 4, dtype=np.uint8), Fixed(np.float32(0.1)), Fixed(np.uint8(100))
    b = random(4, 3, dtype=np.uint8), abs(random(3)), random(3, dtype=np.uint8)
    agrees("QGemm", *a, *map(Fixed, b), Fixed(random(*bias, dtype="i2").astype("i4")), alpha=0.01)


@pytest.mark.parametrize("counted", [0, 1])
def test_a_quantized_average_counts_what_ceil_mode_adds(backend, counted):
    x, scale, zero = random(1, 2, 6, 6, dtype=np.uint8), Fixed(np.float32(0.1)), Fixed(np.uint8(9))
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    operator, operands = "com.microsoft.QLinearAveragePool", (x, scale, zero, scale, zero)
    model = one_node(operator, *operands, count_include_pad=counted, **window)
    assert_agrees(backend, *model, steps=1)


def test_a_gather_of_blocks_gives_zeros_out_of_range(backend):
    operands = Fixed(random(4, 24, dtype=np.uint8)), np.array([1, 4, -5, -4]), Fixed(random(4, 3))
    assert_agrees(
        backend, *one_node("com.microsoft.GatherBlockQuantized", *operands, block_size=16)
    )


def test_empty_block_weights_leave_the_bias():
    weights = Fixed(np.zeros((0, 2, 8), np.uint8)), Fixed(random(0))
    agrees(
        "MatMulNBits", random(2, 32), *weights, None, None, *vectors(1), K=32, N=8, block_size=16
    )


@pytest.mark.parametrize("columns", [(), (8,)])
def test_integer_products_with_float_results(columns):
    weights, scale = Fixed(random(5, 8, dtype=np.uint8)), Fixed(abs(random(*columns)) / 100)
    rest = Fixed(random(*columns, dtype=np.uint8)), *vectors(1)
    agrees("DynamicQuantizeMatMul", random(2, 3, 5), weights, scale, *rest)
    x = random(2, 3, 5, dtype=np.uint8)
    agrees("MatMulIntegerToFloat", x, weights, np.float32(0.01), scale, np.uint8(100), *rest)
