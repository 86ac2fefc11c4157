"""Graphs at the edges of float16, of int32 and of exact ties, with their right values."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support.onnx_models import (
    Fixed,
    assert_agrees,
    model_of,
    node,
    one_node,
    random,
    run_on,
)

half, single = np.float16, np.float32
WIDE = [[[-300, 300]]]


def operators(real):
    """Operators of several layers, whose inner values float16 cannot hold; and their results."""
    one, zero, row = Fixed(real([1])), Fixed(real([0])), real([[300, 300]])
    large = real([60000])
    return {
        "InstanceNormalization": (
            one_node("InstanceNormalization", real(WIDE), one, zero),
            [-1, 1],
        ),
        "GroupNormalization": (
            one_node(
                "GroupNormalization",
                real([[[-1] * 4 + [4]]]),
                Fixed(real([40000])),
                Fixed(real([-20000])),
                num_groups=1,
            ),
            [-40000] * 4 + [60000],
        ),
        "BatchNormalization": (
            one_node(
                "BatchNormalization",
                real([[300]]),
                one,
                zero,
                Fixed(single([0])),
                Fixed(single([90000])),
                opset=15,
            ),
            [1],
        ),
        "Gemm with alpha": (one_node("Gemm", row, row, alpha=1 / 1024, transB=1), [175.78]),
        "Gemm with a sum": (one_node("Gemm", row / 2, row.T, -large), [30000]),
        "Einsum": (
            one_node("Einsum", row, row, real([[1 / 1024] * 2]), equation="ij,ij,ij->i"),
            [175.78],
        ),
        "Mean": (one_node("Mean", large, large), [60000]),
        "Sum": (one_node("Sum", large, large, -large), [60000]),
        "ScatterElements": (
            one_node("ScatterElements", large, [0, 0], real([60000, -60000]), reduction="add"),
            [60000],
        ),
        "LayerNormalization": (
            one_node("LayerNormalization", real(WIDE), Fixed(single([1, 1]))),
            [-1, 1],
        ),
        "ReduceL2": (one_node("ReduceL2", real([300, 400])), [500]),
        "ReduceSumSquare": (one_node("ReduceSumSquare", np.full(4096, 2**-13, real)), [2**-14]),
        "LpNormalization": (one_node("LpNormalization", real([300, 400])), [0.6, 0.8]),
        "RMSNormalization": (one_node("RMSNormalization", real(WIDE), one, opset=23), [-1, 1]),
    }


@pytest.mark.parametrize("name", operators(half))
@pytest.mark.parametrize(("real", "precision"), [(half, "fp32"), (single, "fp16")])
def test_an_operator_keeps_float32_inside(backend, name, real, precision):
    (model, feeds), expected = operators(real)[name]
    (actual,) = run_on(backend, model, feeds, alone=True, precision=precision)
    assert actual.dtype == real
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-3)


def in_fp16(backend, nodes, feeds, **constants):
    model = model_of(nodes, feeds, constants=constants)
    return run_on(backend, model, feeds, alone=True, precision="fp16")[0]


@pytest.mark.parametrize("score", [0, -40])
@pytest.mark.parametrize("penalty", [-65504, -1e9, np.finfo(single).min])
def test_a_fully_masked_row_is_not_nan(backend, score, penalty):
    x, masking = single([score, score]), [node("Add", "x,p", "s"), node("Softmax", "s", "y")]
    nodes, feeds = [node("Mul", "m,c", "p"), *masking], {"x": x, "m": single([1, 1])}
    assert in_fp16(backend, nodes, feeds, c=single(penalty)).tolist() == [0.5, 0.5]
    assert in_fp16(backend, masking, {"x": x, "p": single([penalty] * 2)}).tolist() == [0.5, 0.5]


def test_large_logits_are_not_nan_in_fp16(backend):
    nodes = [node("MatMul", "x,w", "logits"), node("Softmax", "logits", "y")]
    actual = in_fp16(backend, nodes, {"x": single([300])}, w=single([[300, 400]]))
    assert actual.tolist() == [0, 1]


def test_narrowing_saturates_finite_values(backend):
    actual = in_fp16(backend, [node("Neg", "x", "y")], {"x": single([1e9, -7e4, np.inf, np.nan])})
    np.testing.assert_array_equal(actual, [-65504, 65504, -np.inf, np.nan])


def test_a_spelled_out_norm_survives_fp16(backend):
    nodes = [
        node("Mul", "x,x", "squares"),
        node("ReduceMean", "squares", "mean"),
        node("Sqrt", "mean", "root"),
        node("Div", "x,root", "y"),
    ]
    assert in_fp16(backend, nodes, {"x": single([-300, 300])}).tolist() == [-1, 1]


def test_positions_keep_their_digits_in_fp16(backend):
    x, nodes = single([4097, 70001]), [node("Mul", "x,c", "angle"), node("Sin", "angle", "y")]
    actual = in_fp16(backend, nodes, {"x": x}, c=single(0.5))
    np.testing.assert_allclose(actual, np.sin(x / 2), atol=1e-3)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize(
    ("operator", "depth", "bias"),
    [
        ("Gemm", 16, 2_147_268_921),
        ("Conv", 16, 2_147_268_921),
        ("Gemm", 120_000, 5),
        ("Conv", 120_000, 5),
    ],
)
def test_sums_do_not_wrap(backend, operator, depth, bias, quantized):
    shape = (1, depth) if operator == "Gemm" else (1, depth, 1, 1)
    constants = {
        "w": np.full(shape, 100, np.int8),
        "b": np.int32([bias]),
        "xs": single(0.5),
        "ws": single(4e-9),
        "bs": single(2e-9),
        "ys": single(0.05),
    }
    nodes = [
        *(node("DequantizeLinear", f"{name},{name}s", f"{name}r") for name in "xwb"),
        node(operator, "xr,wr,br", "real", **({"transB": 1} if operator == "Gemm" else {})),
        node("QuantizeLinear", "real,ys", "y") if quantized else node("Identity", "real", "y"),
    ]
    feeds, expected = {"x": np.full(shape, 200, np.uint8)}, (depth * 200 * 100 + bias) * 2e-9
    (actual,) = run_on(backend, model_of(nodes, feeds, constants=constants), feeds, alone=True)
    assert actual.item() == (round(expected / 0.05) if quantized else pytest.approx(expected, 1e-6))


@pytest.mark.parametrize("side", [7, 9, 11])
@pytest.mark.parametrize(
    "step",
    [
        [node("Floor", "mean", "y")],
        [node("Ceil", "mean", "y")],
        [node("Flatten", "mean", "flat"), node("Equal", "flat,one", "y")],
        [node("Relu", "mean", "positive"), node("Cast", "positive", "y", to=6)],
    ],
    ids=lambda nodes: nodes[-1].op_type,
)
def test_no_fold_rounds_before_a_step_function(backend, side, step):
    feeds = {"x": np.ones((1, 1, side, side), single)}
    constants = {"w": feeds["x"], "area": single(side * side), "one": single(1)}
    nodes = [node("Conv", "x,w", "sum"), node("Div", "sum,area", "mean"), *step]
    (actual,) = run_on(backend, model_of(nodes, feeds, constants=constants), feeds, alone=True)
    assert actual.item() == 1


def test_batch_normalization_divides_before_a_step_function(backend):
    nodes = [node("BatchNormalization", "x,a,b,b,v", "n", epsilon=0.0), node("Floor", "n", "y")]
    feeds, constants = {"x": single([[41]])}, dict(zip("abv", single([[1], [0], [41 * 41]])))
    assert run_on(backend, model_of(nodes, feeds, constants=constants), feeds)[0].item() == 1


ROUNDINGS = {
    "round_prefer_ceil": lambda x: math.floor(x + Fraction(1, 2)),
    "round_prefer_floor": lambda x: math.ceil(x - Fraction(1, 2)),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric"])
def test_resize_keeps_exact_ties(backend, transform, rounding):
    shift = Fraction(transform == "half_pixel", 2)
    options = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    for source, target in (28, 2), (14, 4), (30, 9), (22, 26), (21, 3):
        case = one_node(
            "Resize", np.arange(source, dtype=single), None, None, Fixed([target]), **options
        )
        centres = [(i + shift) * Fraction(source, target) - shift for i in range(target)]
        expected = np.clip(list(map(ROUNDINGS[rounding], centres)), 0, source - 1)
        assert run_on(backend, *case, alone=True)[0].tolist() == expected.tolist()


def test_resize_by_a_scale_keeps_its_ties(backend):
    x, scale = np.arange(28, dtype=single), Fixed(single([1 / 14]))
    case = one_node("Resize", x, None, scale, nearest_mode="round_prefer_ceil")
    assert run_on(backend, *case, alone=True)[0].tolist() == [7, 21]


@pytest.mark.parametrize(("rows", "axis"), [(2, -1), (2, 1), (2, -2), (0, -1)])
def test_an_empty_operand_does_not_choose_the_axis(backend, rows, axis):
    x = random(rows, 3)
    (actual,) = run_on(backend, *one_node("Concat", random(0), x, x, axis=axis), alone=True)
    np.testing.assert_array_equal(actual, np.concatenate([x, x], axis), strict=True)


@pytest.mark.parametrize("zero", [np.uint16(32768), np.int16(-5), np.uint8(200)], ids=repr)
@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        *((name, "r") for name in ("Softmax", "LogSoftmax", "Sigmoid", "GlobalAveragePool")),
        *((name, "r,r") for name in ("Add", "MatMul", "Conv")),
    ],
)
def test_every_quantized_type_loads(backend, operator, inputs, zero):
    nodes = [
        node("DequantizeLinear", "x,s,z", "r"),
        node(operator, inputs, "real"),
        node("QuantizeLinear", "real,s,z", "y"),
    ]
    feeds = {"x": random(1, 2, 4, 4, dtype=zero.dtype)}
    constants = {"s": single(8 / 256**zero.itemsize), "z": zero}
    assert_agrees(backend, model_of(nodes, feeds, constants=constants), feeds, steps=1)


def test_stft_of_a_signal_without_its_last_axis(backend):
    operands = Fixed(np.int64(4)), Fixed(np.hanning(8).astype(single))
    assert_agrees(backend, *one_node("STFT", random(2, 32), *operands))


def test_batch_normalization_of_a_vector(backend):
    parameters = [Fixed(single([value])) for value in (2, 1, 3, 4)]
    case = one_node("BatchNormalization", single([3, 5]), *parameters, epsilon=0.0)
    assert run_on(backend, *case, alone=True)[0].tolist() == [1, 3]
