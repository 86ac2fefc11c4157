"""Tensors of bfloat16, small floats and small integers, against ml_dtypes and ONNX's evaluator."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import armnn_core as armnn
from tests.onnx.spelling import Spelling
from tests.support.backends import load_on
from tests.support.onnx_models import (
    Fixed,
    declared,
    distance,
    graph_of,
    model_of,
    node,
    one_node,
    random,
    run_on,
    serialized,
)
from tests.support.placement import assert_placed

BF16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS += ["float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def number_of(name):
    return helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name)))


def assert_identical(actual, expected):
    """Also in the signs of zeros."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_to_even_at_and_beside_every_tie(backend, name):
    upper = np.arange(2**16, dtype=np.uint32) << 16
    x = (upper + np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001])[:, None]).view(np.float32)
    x = x[~np.isnan(x)] if name == "float4_e2m1fn" else x  # It has no NaN.
    (y,) = run_on(backend, *one_node("Cast", x, to=number_of(name), saturate=0, opset=23))
    with np.errstate(all="ignore"):
        assert_identical(y, x.astype(getattr(ml_dtypes, name)))


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS, "float8_e8m0fnu"])
def test_every_value_is_read_and_given_back(name, constant):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype).bits
    x = np.arange(2**bits, dtype=f"u{dtype.itemsize}")[::-1][: 2**bits - constant].view(dtype)
    nodes = [node("Cast", "x", "wide", to=TensorProto.FLOAT), node("Identity", "x", "same")]
    feeds, constants = ({}, {"x": x}) if constant else ({"x": x}, {})
    wide, same = run_on("CpuRef", model_of(nodes, feeds, "wide,same", constants, opset=25), feeds)
    assert_identical(wide, x.astype(np.float32))
    assert_identical(same, x)


def test_each_operator_rounds(backend):
    g = Spelling()
    y = g.Sub(g.Add(g.input("x", 2, dtype=BF16), np.array(1, BF16)), "x")
    (result,) = run_on(backend, g.model(y), {"x": np.array([256, 2], BF16)})
    assert_identical(result, np.array([0, 1], BF16))


def test_a_loop_keeps_rounding_what_it_carries():
    inputs = [declared("i", (), np.int64), declared("on", (), bool), declared("a", (), BF16)]
    body = graph_of([node("Add", "a,one", "b"), node("Identity", "on", "go")], inputs, "go,b")
    nodes = [node("Loop", "count,,x", "y", body=body)]
    feeds = {"x": np.array(250, BF16), "count": np.array(20)}
    model = model_of(nodes, feeds, [declared("y", (), BF16)], {"one": np.array(1, BF16)})
    assert_identical(*run_on("CpuRef", model, feeds), np.array(256, BF16))


def transformer_block():
    """As PyTorch exports it: the normalization and the softmax are cast to float32 and back."""
    g, scalar = Spelling(), lambda x: np.array(x, BF16)
    x = g.input("x", "B", "S", 32, dtype=BF16)

    def product(y, seed):
        return g.MatMul(y, (random(32, 32, seed=seed) / 6).astype(BF16))

    wide = g.Cast(x, to=TensorProto.FLOAT)
    normal = g.Div(wide, g.Sqrt(g.Add(g.ReduceMean(g.Pow(wide, 2.0), [-1]), 1e-5)))
    normal = g.Mul(random(32).astype(BF16), g.Cast(normal, to=TensorProto.BFLOAT16))
    q, k, v = (
        g.Transpose(g.Reshape(product(normal, seed), [0, 0, 2, 16]), perm=[0, 2, 1, 3])
        for seed in range(3)
    )
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), scalar(0.25))
    shares = g.Cast(g.Softmax(g.Cast(scores, to=TensorProto.FLOAT)), to=TensorProto.BFLOAT16)
    attended = g.Reshape(g.Transpose(g.MatMul(shares, v), perm=[0, 2, 1, 3]), [0, 0, 32])
    gate = product(attended, 3)
    return g.model(g.Add(x, g.Mul(gate, g.Sigmoid(gate))))


def test_a_bfloat16_model_runs_on_each_backend_with_fused_layers(backend):
    model = transformer_block()
    with load_on(backend, model) as loaded:
        for length in 5, 9:
            feeds = {"x": random(2, length, 32).astype(BF16)}
            (y,), (expected,) = (
                loaded.run(feeds).values(),
                ReferenceEvaluator(model).run(None, feeds),
            )
            assert y.dtype == BF16
            assert distance(y.astype("f4"), expected.astype("f4")) < 2**-7
        assert_placed(loaded, backend)
        assert {"Attention", "RmsNormalization"} <= {place.type for place in loaded.placement}
        products = [x.layer for x in loaded.placement if x.type in ("Attention", "FullyConnected")]
        assert {x.descriptor.bfloat16 for x in products} == {True}


def test_inputs_may_be_of_another_width_but_not_of_another_kind():
    model, _ = one_node("Neg", np.zeros(2, BF16))
    with armnn.load(model, backends=["CpuRef"]) as loaded:
        assert str(loaded.inputs["x0"]) == "bfloat16[2]"
        copy = pickle.loads(pickle.dumps(loaded))
        assert_identical(copy.run(np.float32([1, 257]))["y"], np.array([-1, -256], BF16))
        with pytest.raises(
            armnn.InvalidArgumentException, match="uint16; the model takes bfloat16"
        ):
            loaded.run(np.zeros(2, np.uint16))
    model, _ = one_node("Cast", np.zeros(2, ml_dtypes.int4), to=TensorProto.INT32)
    assert run_on("CpuRef", model, {"x0": [-8, 7]})[0].tolist() == [-8, 7]
    with pytest.raises(armnn.InvalidArgumentException, match="values from 0 to 8"):
        run_on("CpuRef", model, {"x0": [0, 8]})


def test_a_float32_input_takes_bfloat16():
    model, _ = one_node("Neg", random(2))
    assert run_on("CpuRef", model, {"x0": np.array([1, 2], BF16)})[0].tolist() == [-1, -2]


def test_a_filled_tensor_has_the_type_of_its_value():
    value = numpy_helper.from_array(np.array([1.5], ml_dtypes.float8_e5m2))
    (y,) = run_on("CpuRef", *one_node("ConstantOfShape", Fixed([2]), value=value))
    assert_identical(y, np.array([1.5, 1.5], ml_dtypes.float8_e5m2))


def test_bits_are_cast_from_and_to_narrow_types():
    x = np.array([1.5, -2], BF16)
    (bits,) = run_on("CpuRef", *one_node("BitCast", x, to=TensorProto.INT16, opset=26))
    np.testing.assert_array_equal(bits, x.view(np.int16), strict=True)
    (y,) = run_on("CpuRef", *one_node("BitCast", bits, to=TensorProto.BFLOAT16, opset=26))
    assert_identical(y, x)


@pytest.mark.parametrize("scales", [(4, 2), (4, 1), (1, 1)])
def test_a_gather_of_float8_blocks(scales):
    table, factors = random(4, 32).astype(ml_dtypes.float8_e4m3fn), random(*scales)
    operands = Fixed(table), np.array([3, 0]), Fixed(factors)
    operator = "com.microsoft.GatherBlockQuantized"
    (y,) = run_on("CpuRef", *one_node(operator, *operands, block_size=16 * (scales[1] - 1)))
    expected = table.astype(np.float32) * factors.repeat(32 // scales[1], 1)
    np.testing.assert_allclose(y, expected[[3, 0]], strict=True)


def test_a_sequence_of_a_narrow_type_is_refused_as_an_input():
    sequence = helper.make_tensor_sequence_value_info("x", TensorProto.BFLOAT16, None)
    model = model_of([node("SequenceLength", "x", "y")], [sequence])
    with pytest.raises(armnn.UnsupportedOperatorException, match="sequences of bfloat16"):
        armnn.load(serialized(model))
