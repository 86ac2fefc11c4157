"""Weights in blocks of a few bits, against ONNX Runtime."""

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.onnx_models import Fixed, assert_agrees, one_node, random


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
