"""`armnn compare --own-runtime`, with ONNX Runtime and LiteRT."""

import sys

import pytest

from tests.support.models import model_path

FLAGS = "--own-runtime", "-c", "CpuRef"
WRONG_MEAN = """
def pooled(layer, x):
    [right] = evaluate(layer, x)
    return right[..., ::-1]
def Backend(): return FunctionBackend("Planted", {"Pooling2d": pooled})
"""


@pytest.mark.parametrize(
    "name", ["mlperf_kws_float.tflite", "ds_cnn_kws_int16x8.tflite", "mnist_cnn_float.onnx"]
)
def test_it_agrees_and_counts_no_last_bits(armnn, name):
    outcome = armnn("compare", model_path(name), *FLAGS)
    assert outcome.code == 0
    assert " agree on " in outcome.out.splitlines()[0]
    assert "differ " not in outcome.out.lower().replace("differing", "differ ")


@pytest.mark.parametrize(
    ("name", "operator"),
    [("mlperf_resnet8_int8.tflite", "AVERAGE_POOL_2D"), ("mnist_cnn_float.onnx", "MaxPool")],
)
def test_only_the_wrong_operator_is_blamed(armnn, plugin, name, operator):
    planted = "-b", plugin(WRONG_MEAN), "-c", "Planted"
    outcome = armnn("compare", model_path(name), *planted, *FLAGS, "--all", "--json")
    assert outcome.code == 1
    assert {x["type"] for x in outcome.json["layers"] if x["problem"]} == {operator}


def test_a_missing_runtime_is_named(armnn, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    outcome = armnn("compare", model_path("mnist_cnn_float.onnx"), *FLAGS)
    assert "pip install onnxruntime" in outcome.error
