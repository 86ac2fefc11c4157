"""Dynamic-range, int4 and blockwise weights stay packed. LiteRT rounds the activations for them."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_tools.cli import main
from tests.support.backends import load_on, runtime_with
from tests.support.litert import (
    LiteRT,
    ModelWriter,
    Operator,
    computed,
    constant,
    fed,
    options,
    relative_distance,
    schema,
    with_float_weights,
    write_model,
)
from tests.support.models import model_path
from tests.support.onnx_models import random
from tests.tflite.cases.products import as_int4, dequantized


def block_layers(data):
    return [x.descriptor for x in armnn.parse(data).layers if x.type.startswith("Block")]


def reader(name, weights):
    """An operator on weights of 96 by 96."""
    x, rows = fed(random(3, 96)), fed([5, 0, 95])
    inputs, chosen = {
        "FULLY_CONNECTED": ([x, weights, constant(random(96))], options("FullyConnected")),
        "BATCH_MATMUL": ([x, weights], options("BatchMatMul", adjY=not weights.axis)),
        "EMBEDDING_LOOKUP": ([rows, weights], None),
        "GATHER": ([weights, rows], options("Gather")),
    }[name]
    return Operator(name, inputs, [computed()], chosen)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("scales", [1, 96])
@pytest.mark.parametrize(
    ("name", "axis"),
    [
        ("FULLY_CONNECTED", 0),
        ("BATCH_MATMUL", 0),
        ("BATCH_MATMUL", 1),
        ("EMBEDDING_LOOKUP", 0),
        ("GATHER", 0),
    ],
)
def test_weights_with_a_scale_for_each_row(name, axis, scales, bits):
    weights = constant(random(96, 96, dtype=np.int8), None, abs(random(scales)) / 99, axis=axis)
    weights = as_int4(weights) if bits == 4 else weights
    data, feeds = write_model(reader(name, weights))
    twin, _ = write_model(reader(name, dequantized(weights).but(axis=axis)))
    with load_on("CpuRef", data) as model:
        (actual,), (expected,) = model.run(*feeds).values(), LiteRT(twin).run(*feeds)
    assert relative_distance(actual, expected) < 1e-6
    assert [layer.bits for layer in block_layers(data)] == [bits]


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("name", ["FULLY_CONNECTED", "EMBEDDING_LOOKUP", "BATCH_MATMUL"])
@pytest.mark.parametrize("no_zero_points", [-1, 0])
def test_blockwise_weights(name, bits, no_zero_points):
    """Untransposed, BATCH_MATMUL has its blocks across the sum, so it gets floats."""
    weights = constant(random(96, 96, dtype=np.int8), None, 1.0, axis=1)
    weights, scales = as_int4(weights) if bits == 4 else weights, random(96, 3, dtype=np.float16)
    writer = ModelWriter().subgraph([reader(name, weights)])
    graph = writer.model.subgraphs[0]
    writer.subgraph([], [constant(scales)])
    graph.tensors.append(writer.model.subgraphs.pop().tensors[0])
    details = schema().BlockwiseQuantizationT()
    details.scales, details.zeroPoints, details.blockSize = (
        len(graph.tensors) - 1,
        no_zero_points,
        32,
    )
    vars(graph.tensors[1].quantization).update(
        scale=None, zeroPoint=None, detailsType=2, details=details
    )
    real = constant(weights.data * scales.repeat(32, 1).astype(np.float32), axis=1)
    twin, feeds = write_model(reader(name, real))
    with load_on("CpuRef", data := writer.to_bytes()) as model:
        (actual,), (expected,) = model.run(*feeds).values(), LiteRT(twin).run(*feeds)
    assert relative_distance(actual, expected) < 1e-6
    assert [layer.bits for layer in block_layers(data)] == [bits] * (name != "BATCH_MATMUL")


CONVERTED = {
    "today/keras3_transformer_dynamic_range.tflite": 25,
    "today/qwen_projection_blockwise_int4.tflite": 1,
    "mlperf_kws_float.tflite": 0,
}


def input_for(path):
    (info,) = (x.info for x in armnn.parse(path).inputs.values())
    return (
        random(*info.shape)
        if info.dtype.kind == "f"
        else random(*info.shape, dtype=info.dtype) % 2000
    )


@pytest.mark.parametrize("name", CONVERTED)
def test_converted_models_give_the_results_of_their_real_weights(name):
    data, x = model_path(name).read_bytes(), input_for(model_path(name))
    with load_on("CpuRef", data) as model:
        (actual,), (expected,) = model.run(x).values(), LiteRT(with_float_weights(data)).run(x)
    assert relative_distance(actual, expected) < 1e-4
    assert [layer.may_round for layer in block_layers(data)] == [True] * CONVERTED[name]


@pytest.mark.parametrize("accelerated", ["CpuAcc", pytest.param("GpuAcc", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CONVERTED)
def test_each_layer_rounds_by_no_more_than_half_a_level(name, accelerated, tmp_path):
    """That is the bound by which `compare` judges it, on the inputs that it really had."""
    runtime_with(accelerated)
    np.save(tmp_path / "x", input_for(path := model_path(name)))
    assert main(["compare", str(path), str(tmp_path / "x.npy"), "-c", accelerated]) == 0
