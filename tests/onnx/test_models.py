"""Whole models against ONNX Runtime, with nothing falling back to CpuRef."""

import functools
import os
import pickle
import runpy
import subprocess
import sys
import wave
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.models import ROOT, model_names, model_path
from tests.support.onnx_models import declared, distance, onnx_runtime, random, run_on
from tests.support.open_sizes import programs_made

QUANTIZED = ("mobilenet_v1_05_128_qdq.onnx", "shufflenet_v2_qlinear.onnx")
OPEN_SHAPES = {"ppocr_v4_rec_float.onnx": (1, 3, 48, 320)}


@functools.cache
def minilm():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def feeds_for(name, inputs):
    return {
        key: random(*OPEN_SHAPES.get(name, [size or 1 for size in info.shape]), dtype=info.dtype)
        for key, info in inputs.items()
    }


def assert_floats_agree(model, oracle, feeds):
    for actual, expected in zip(model.run(feeds).values(), oracle(feeds), strict=True):
        assert distance(actual, expected) <= 1e-4


def layer_counts(path, **options):
    with load_on("CpuRef", path, **options) as model:
        return Counter(place.type for place in model.placement)


@pytest.mark.parametrize("name", [x for x in model_names("*.onnx") if x not in QUANTIZED])
def test_float_model(backend, name):
    with load_on(backend, model_path(name), alone=True) as model:
        assert_floats_agree(model, onnx_runtime(model_path(name)), feeds_for(name, model.inputs))


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_model(backend, name):
    with load_on(backend, model_path(name), alone=True) as model:
        feeds = feeds_for(name, model.inputs)
        (actual,) = model.run(feeds).values()
    plain, fused = (onnx_runtime(model_path(name), optimized=x)(feeds)[0] for x in (False, True))
    nearest = min(distance(actual, plain), distance(actual, fused))
    assert nearest <= max(3 * distance(plain, fused), 0.05)


@pytest.mark.parametrize("name", QUANTIZED)
def test_each_quantized_layer_is_within_one_step(backend, name):
    """The model is cut at every quantized result, and each piece gets ONNX Runtime's inputs."""
    model = onnx.load(model_path(name))
    with load_on("CpuRef", model_path(name)) as loaded:
        feeds = feeds_for(name, loaded.inputs)
    cuts = [x.output[0] for x in model.graph.node if x.op_type.startswith(("Quantize", "QLinear"))]
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=cut) for cut in cuts)
    expected = dict(zip(cuts, onnx_runtime(model, optimized=True)(feeds)))
    for node in model.graph.node:
        node.input[:] = [f"given {x}" if x in expected else x for x in node.input]
    for cut, values in expected.items():
        model.graph.input.append(declared(f"given {cut}", values.shape, values.dtype))
        feeds[f"given {cut}"] = values
    for cut, actual in zip(cuts, run_on(backend, model, feeds, alone=True), strict=True):
        assert np.abs(actual.astype(int) - expected[cut]).max() <= 1, cut


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_model_stays_in_integers(name):
    network = armnn.parse(model_path(name))
    products = [x for x in network.layers if "Convolution" in x.type or x.type == "FullyConnected"]
    assert len(products) > 25
    assert all(layer.output.dtype.itemsize == 1 for layer in products)
    assert layer_counts(model_path(name))["Dequantize"] <= 1


@pytest.mark.parametrize(
    ("name", "permutes"),
    [
        ("mobilenet_v1_05_128_qdq.onnx", 0),  # Its input is channels-last already.
        ("ultraface_rfb320_float.onnx", 1),
        ("shufflenet_v2_qlinear.onnx", 17),  # The input, and 16 channel shuffles.
    ],
)
def test_permutes_remain_only_where_the_model_needs_them(name, permutes):
    assert layer_counts(model_path(name))["Permute"] <= permutes


def test_open_sizes_follow_the_arrays_and_survive_a_pickle():
    path = model_path("ppocr_v4_rec_float.onnx")
    with load_on("CpuRef", path) as original, pickle.loads(pickle.dumps(original)) as model:
        assert model.inputs["x"].shape == (None, 3, None, None)
        oracle = onnx_runtime(path)
        for shape in (2, 3, 48, 40), (1, 3, 48, 100):
            assert_floats_agree(model, oracle, {"x": random(*shape)})


def test_minilm(backend):
    oracle, generator = onnx_runtime(minilm()), np.random.default_rng(0)
    with load_on(backend, minilm(), alone=True) as model:
        for shape in (1, 1), (1, 37), (3, 16):
            lengths = generator.integers(1, shape[1], (shape[0], 1), endpoint=True)
            feeds = {
                "input_ids": generator.integers(0, 30522, shape),
                "attention_mask": (np.arange(shape[1]) < lengths).astype(np.int64),
                "token_type_ids": generator.integers(0, 2, shape),
            }
            assert_floats_agree(model, oracle, feeds)


def test_minilm_has_its_patterns_fused():
    counts = layer_counts(minilm())
    assert (counts["LayerNormalization"], counts["Activation"], counts["Erf"]) == (13, 6, 0)


def test_sentence_similarity_example(monkeypatch, capsys):
    sentences = [
        "The train leaves at noon.",
        "Knead the dough and let it rise.",
        "Cats sleep a lot.",
    ]
    monkeypatch.setattr(sys, "argv", ["", "How do I bake bread?", *sentences, "--backend=CpuRef"])
    runpy.run_path(str(ROOT / "examples" / "sentence_similarity.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3
    assert lines[0].endswith(sentences[1])


def piper():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return hf_hub_download("rhasspy/piper-voices", voice)


def test_piper_predicts_its_length_in_one_program():
    oracle = onnx_runtime(piper())
    with programs_made() as programs, load_on("CpuRef", piper()) as model:
        for length in 5, 2, 8:
            feeds = {
                "input": 20 + 3 * np.arange(length)[None],
                "input_lengths": np.array([length]),
                "scales": np.float32([0, 1, 0]),  # Without noise.
            }
            assert distance(model.run(feeds)["output"], *oracle(feeds)) <= 1e-3
    assert programs == [{}]


def test_speech_example(monkeypatch, tmp_path):
    path = tmp_path / "speech.wav"
    monkeypatch.setattr(sys, "argv", ["", str(path), "--backend=CpuRef"])
    runpy.run_path(str(ROOT / "examples" / "speak.py"), run_name="__main__")
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        assert 1 < len(samples) / file.getframerate() < 6
    assert samples.std() > 500


@pytest.fixture(scope="module", params=["resnet50", "vit_b_16", "mobilenet_v2"])
def exported(request, tmp_path_factory):
    """From the folder ARMNN_EXPORTED_MODELS if that is set; else exported now, with PyTorch."""
    if not (folder := os.environ.get("ARMNN_EXPORTED_MODELS")):
        pytest.importorskip("torchvision")
        folder = tmp_path_factory.mktemp("exported")
        script = ROOT / "benchmarks" / "export_models.py"
        subprocess.run([sys.executable, script, folder, request.param], check=True)
    return Path(folder, f"{request.param}.onnx")


@pytest.mark.slow
def test_exported_from_pytorch(backend, exported):
    oracle = onnx_runtime(exported)
    with load_on(backend, exported, alone=True) as model:
        for batch in 1, 2:
            assert_floats_agree(model, oracle, {"image": random(batch, 3, 224, 224)})
