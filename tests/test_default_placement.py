"""Where layers go when the user names no backend, with the backends that are really installed."""

import importlib
from unittest.mock import Mock

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core.backend import rewrite
from armnn_tools.commands.new_backend import write_project
from armnn_tools.conformance.cases import SMALL_CASES
from tests.support.backends import runtime_with
from tests.support.models import model_path
from tests.support.plugins import Partial, small_cnn

LANGUAGE_MODELS = [f"today/tiny_llama/{x}" for x in ("genai_int4/model.onnx", "optimum/model.onnx")]
MODELS = ["mlperf_kws_float.tflite", "mnist_cnn_float.onnx", *LANGUAGE_MODELS]


def placed(model, **options):
    with armnn.load(model, **options) as loaded:
        return [(place.type, place.backend) for place in loaded.placement]


@pytest.fixture
def new_backend(tmp_path, monkeypatch, register):
    """The unedited project of `armnn new-backend`."""
    write_project("Unedited", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    plugin = importlib.import_module("armnn_unedited")
    return lambda: register(plugin.BackendFactory(), plugin.GetVersion())


@pytest.fixture(autouse=True)
def cpuacc():
    runtime_with("CpuAcc")


@pytest.mark.parametrize("name", MODELS)
def test_small_models_run_on_cpuacc_alone(name):
    assert {backend for _, backend in placed(model_path(name))} == {"CpuAcc"}


@pytest.mark.parametrize("name", [*LANGUAGE_MODELS, "mobilenet_v1_025_224_float.tflite"])
def test_a_backend_that_was_only_installed_does_not_cut_a_model_up(name, new_backend):
    before = placed(model_path(name))
    new_backend()
    after = placed(model_path(name))
    assert sorted(kind for kind, _ in after) == sorted(kind for kind, _ in before)
    assert [kind for kind, backend in after if backend != "CpuAcc"] in ([], ["Softmax"])


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_backend_that_was_only_installed_has_no_token_planned_anew(name, new_backend):
    support = new_backend().get_layer_support()
    with armnn.load(model_path(name), state="auto") as model:
        for length in range(1, 6):
            mask, positions = np.ones((1, length), np.int64), [[length - 1]]
            feeds = {"input_ids": [[5]], "attention_mask": mask, "position_ids": positions}
            model.run({x: feeds[x] for x in model.inputs})
            if length == 2:
                support.is_layer_supported = asked = Mock()
    asked.assert_not_called()


def test_a_backend_that_is_named_gets_all_that_it_takes(new_backend):
    new_backend()
    layers = placed(model_path(LANGUAGE_MODELS[0]), backends=["Unedited", "CpuRef"])
    assert layers.count(("Addition", "Unedited")) >= 4
    assert ("Softmax", "Unedited") in layers


def test_an_installed_backend_is_used_without_being_named(new_backend):
    new_backend()
    assert placed(small_cnn()[0]) == [("Convolution2d", "CpuAcc"), ("Activation", "Unedited")]


def test_an_installed_backend_keeps_its_products_however_many(register):
    register(Partial("Chip", "FullyConnected"))
    layers = placed(model_path("mlperf_ad_float.tflite"))
    assert [backend for kind, backend in layers if kind == "FullyConnected"] == ["Chip"] * 10


def composite(kind):
    network, _ = next(x for x in SMALL_CASES if x.name.startswith(f"{kind}/float32")).build()
    (layer,) = network.layers
    return network, [part.type for part in rewrite(layer)]


def test_an_installed_backend_that_takes_every_part_of_a_composite_gets_them(register):
    network, parts = composite("RmsNormalization")
    register(Partial("Chip", *parts))
    assert placed(network) == [(kind, "Chip") for kind in parts]


def test_block_quantized_weights_are_not_expanded_for_an_installed_backend(register):
    network, parts = composite("BlockFullyConnected")
    register(Partial("Chip", *parts))
    assert placed(network) == [("BlockFullyConnected", "CpuAcc")]


def test_parts_go_to_an_installed_backend_rather_than_the_whole_to_cpuref(register):
    network, _ = composite("RmsNormalization")
    register(Partial("Chip", "Multiplication"))
    runtime = armnn.Runtime(armnn.CreationOptions(backends=["Chip", "CpuRef"]))
    assert ("Multiplication", "Chip") in placed(network, runtime=runtime)
