"""Weights in blocks of a few bits, against ONNX Runtime."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest

import armnn_core as armnn
from armnn_core.compiler.parsing import ParseOptions, Scope, read_source
from tests.support.onnx_models import Fixed, assert_agrees, model_of, node, one_node, random


def layer_types(model):
    return [layer.type for layer in armnn.parse(model).layers]


def block_operands(bits, rows, depth, zeros):
    count = -(-depth // 32)
    weights = random(rows, count, 4 * bits, dtype=np.uint8)
    zero_points = {
        "none": None,
        "packed": Fixed(random(rows, -(-count * bits // 8), dtype=np.uint8)),
        "float": Fixed(random(rows, count, seed=1) + 3),
    }
    return weights, random(rows, count) / 2**bits, zero_points[zeros]


@pytest.mark.parametrize(
    ("bits", "zeros", "stays_packed"),
    [
        (4, "none", True),
        (4, "packed", True),
        (8, "none", True),
        (8, "packed", True),
        (4, "float", False),
        (2, "packed", False),
    ],
)
@pytest.mark.parametrize("depth", [64, 75])
def test_mat_mul_n_bits(bits, zeros, stays_packed, depth):
    weights, scales, zero_points = block_operands(bits, 5, depth, zeros)
    operands = Fixed(weights), Fixed(scales.ravel()), zero_points, None, Fixed(random(5))
    attributes = {"K": depth, "N": 5, "bits": bits, "block_size": 32}
    model, feeds = one_node(
        "com.microsoft.MatMulNBits", random(2, 3, depth), *operands, **attributes
    )
    assert_agrees("CpuRef", model, feeds)
    assert ("BlockFullyConnected" in layer_types(model)) == stays_packed


def test_columns_may_name_their_blocks():
    weights, scales, zero_points = block_operands(
        4, 5, 64, "float"
    )  # The peer ignores packed ones.
    groups = Fixed(np.arange(64, dtype=np.int32) % 2)
    operands = random(3, 64), Fixed(weights), Fixed(scales), zero_points, groups
    model = one_node("com.microsoft.MatMulNBits", *operands, K=64, N=5, bits=4, block_size=32)
    assert_agrees("CpuRef", *model)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed"])
@pytest.mark.parametrize("depth", [128, 112])
def test_gather_block_quantized(bits, zeros, depth):
    weights, scales, zero_points = block_operands(bits, 7, depth, zeros)
    data = Fixed(weights.reshape(7, -1)[:, : depth * bits // 8])
    operands = data, np.array([[0, 6], [-2, 3]]), Fixed(scales), zero_points
    model = one_node("com.microsoft.GatherBlockQuantized", *operands, bits=bits, block_size=32)
    assert_agrees("CpuRef", *model)


def integers(type_name, *shape):
    if type_name.endswith("8"):
        return random(*shape, dtype=type_name)
    return (random(*shape, dtype=type_name.replace("4", "8")) >> 4).astype(
        getattr(ml_dtypes, type_name)
    )


# The node that reads the weights, its other input, their shape, and the axis of their blocks.
READERS = {
    "MatMul": (node("MatMul", "x,w", "y"), random(2, 3, 200), (200, 50), 0),
    "Gemm": (node("Gemm", "x,w", "y", transB=1), random(3, 192), (50, 192), 1),
    "Gather": (node("Gather", "w,x", "y"), np.array([[3, -1]]), (5, 33), 1),
    "blocks across columns": (node("MatMul", "x,w", "y"), random(2, 5), (5, 64), 1),
}


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("type_name", ["int4", "uint4", "int8", "uint8"])
@pytest.mark.parametrize("reader", READERS)
def test_blocked_weights_stay_packed(reader, type_name, has_zeros):
    reading, x, shape, axis = READERS[reader]
    blocks = [-(-size // 16) if i == axis else size for i, size in enumerate(shape)]
    constants = {"q": integers(type_name, *shape), "s": random(*blocks) / 500}
    constants |= {"z": integers(type_name, *blocks)} if has_zeros else {}
    nodes = [node("DequantizeLinear", ",".join(constants), "w", axis=axis, block_size=16), reading]
    model = model_of(nodes, {"x": x}, "y", constants).SerializeToString()
    assert_agrees("CpuRef", model, {"x": x})
    assert layer_types(model)[0].startswith("Block") == (reader != "blocks across columns")


def test_weights_that_have_been_repacked_can_be_restored():
    reading, x, shape, axis = READERS["MatMul"]
    constants = {"q": integers("int4", *shape), "s": random(13, 50)}
    nodes = [node("DequantizeLinear", "q,s", "w", axis=axis, block_size=16), reading]
    source = read_source(
        model_of(nodes, {"x": x}, "y", constants).SerializeToString(), ParseOptions()
    )
    before = pickle.dumps(source)
    source.build({"x": x.shape}, {}, Scope())
    assert len(after := pickle.dumps(source)) < 1.1 * len(before)
    assert onnx.numpy_helper.from_array(constants["q"]).raw_data in after


@pytest.mark.parametrize("type_name", ["int4", "uint4"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_gather_from_four_bit_tensors(type_name, axes):
    blocks = (32, 2) if axes[1] else (2, 32)
    table = Fixed(integers(type_name, 32, 32))
    operands = (
        table,
        np.array([[0, 6]]),
        Fixed(random(*blocks)),
        Fixed(integers(type_name, *blocks)),
    )
    attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
    assert_agrees(
        "CpuRef", *one_node("com.microsoft.GatherBlockQuantized", *operands, **attributes)
    )


def test_activations_saturate_at_four_bits():
    feeds, constants = (
        {"x": 9 * random(20)},
        {"s": np.float32(0.7), "z": np.array(2, ml_dtypes.int4)},
    )
    nodes = [node("QuantizeLinear", "x,s,z", "q"), node("DequantizeLinear", "q,s,z", "y")]
    assert_agrees("CpuRef", model_of(nodes, feeds, "y", constants), feeds)


def test_bfloat16_weights():
    feeds, weights = {"x": random(2, 70)}, random(70, 30).astype(ml_dtypes.bfloat16)
    nodes = [node("Cast", "b", "w", to=1), node("MatMul", "x,w", "y")]
    assert_agrees("CpuRef", model_of(nodes, feeds, "y", {"b": weights}), feeds)
