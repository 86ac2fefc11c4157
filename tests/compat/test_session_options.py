"""Options that have an effect, on ONNX Runtime and on ours; and those that ours refuses."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest

import armnn_core as armnn
from armnn_compat import onnxruntime as ours
from armnn_compat.onnxruntime.environment import SETTINGS
from armnn_compat.onnxruntime.errors import NotImplemented as Refusal
from tests.support.onnx_models import declared, model_of, node

X, W = np.float32([[1, 2, 3]]), np.float32([10, 20, 30])
FOLDER = "session.model_external_initializers_file_folder_path"


def adder():
    model = model_of([node("Add", "x,w", "y")], [declared("x", ["n", 3])], "y", {"w": W})
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    return model


def split(folder):
    """The path of a model whose weights are in a file beside it."""
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(adder(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def result(ort, model, options=None):
    return ort.InferenceSession(model, options).run(None, {"x": X})[0].tolist()


def test_an_initializer_can_be_replaced(ort, tmp_path):
    onnx.save(adder(), path := tmp_path / "model.onnx")
    assert result(ort, path) == [[11, 22, 33]]
    for weights in -W, 2 * W:
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(weights)
        options.add_initializer("w", value)
        options.add_initializer("of another model", value)
        assert result(ort, path, options) == [(X[0] + weights).tolist()]
        with pytest.raises(RuntimeError):
            options.add_initializer("w", value)
    assert result(ort, path) == [[11, 22, 33]]


@pytest.mark.parametrize(("name", "weights"), [("v", W), ("w", W[:2]), ("w", W.view(np.int32))])
def test_an_external_initializer_must_fit(ort, errors, tmp_path, name, weights):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(weights)
    options.add_external_initializers([name], [value])
    with pytest.raises(errors.Fail):
        ort.InferenceSession(split(tmp_path), options)


@pytest.mark.parametrize("way", ["values", "files", "folder"])
@pytest.mark.parametrize("as_bytes", [False, True])
def test_external_data_can_come_from_elsewhere(ort, tmp_path, way, as_bytes):
    path, options, weights = split(tmp_path / "model"), ort.SessionOptions(), -W
    value, data = ort.OrtValue.ortvalue_from_numpy(weights), weights.tobytes()
    if way == "values":
        options.add_external_initializers(["w"], [value])
    elif way == "files":
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    else:
        (tmp_path / "w.bin").write_bytes(data)
        options.add_session_config_entry(FOLDER, str(tmp_path))
    assert result(ort, path.read_bytes() if as_bytes else path, options) == [[-9, -18, -27]]


@pytest.mark.parametrize(("way", "key"), [("name", "n"), ("denotation", "data_batch")])
def test_a_free_dimension_can_be_fixed(ort, errors, way, key):
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{way}")(key, 2)
    session = ort.InferenceSession(adder().SerializeToString(), options)
    assert [x.shape for x in session.get_inputs() + session.get_outputs()] == [[2, 3]] * 2
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X})


def test_a_profile_is_written_as_trace_events(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "run")
    session = ort.InferenceSession(adder().SerializeToString(), options)
    for _ in range(2):
        assert session.run(None, {"x": X})[0].tolist() == [[11, 22, 33]]
    path = Path(session.end_profiling())
    events = json.loads(path.read_text())
    nodes = [x for x in events if x["cat"] == "Node"]
    assert [x["name"] for x in events].count("model_run") == len(nodes) == 2
    assert all(x["name"].endswith("_kernel_time") and x["args"]["op_name"] for x in nodes)
    assert nodes[0]["ts"] + nodes[0]["dur"] <= nodes[1]["ts"]
    assert (session.end_profiling(), list(tmp_path.glob("run_*.json"))) == ("", [path])
    assert session.get_profiling_start_time_ns() > 0


@pytest.mark.parametrize("data_file", ["", "saved.bin"])
def test_the_saved_model_stands_alone_and_gives_the_same_results(ort, tmp_path, data_file):
    import onnxruntime

    path, options = split(tmp_path / "source"), ort.SessionOptions()
    value = ort.OrtValue.ortvalue_from_numpy(-W)
    options.add_external_initializers(["w"], [value])
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    if data_file:
        key = "session.optimized_model_external_initializers"
        options.add_session_config_entry(f"{key}_file_name", data_file)
        options.add_session_config_entry(f"{key}_min_size_in_bytes", "1")
    assert result(ort, path, options) == result(onnxruntime, tmp_path / "saved.onnx")
    assert (tmp_path / "saved.bin").exists() == bool(data_file)


@pytest.mark.parametrize(("machine", "precision"), [("aarch64", "bf16"), ("x86_64", "fp32")])
def test_fast_math_is_bfloat16_on_arm_only(monkeypatch, machine, precision):
    monkeypatch.setattr("platform.machine", lambda: machine)
    options = ours.SessionOptions()
    options.add_session_config_entry("mlas.enable_gemm_fastmath_arm64_bfloat16", "1")
    with mock.patch("armnn_core.load", side_effect=armnn.load) as load:
        ours.InferenceSession(adder().SerializeToString(), options).run(None, {"x": X})
    assert load.call_args.kwargs["precision"] == precision


def test_the_cpu_can_be_forbidden_and_a_load_cancelled(ort, errors):
    options, model = ort.SessionOptions(), adder().SerializeToString()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(errors.Fail):
        ort.InferenceSession(model, options)
    with pytest.raises(errors.InvalidArgument):
        ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(True)
    with pytest.raises(errors.ModelLoadCanceled):
        ort.InferenceSession(model, options)


def test_providers_can_be_added_to_the_options(ort):
    options = ort.SessionOptions()
    options.add_provider_for_devices(ort.get_ep_devices()[:1], {})
    assert options.has_providers()
    session = ort.InferenceSession(adder().SerializeToString(), options)
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("key", "on", "off"),
    [
        ("session.set_denormal_as_zero", "1", "0"),
        ("session.enable_quant_qdq_cleanup", "1", "0"),
        ("optimization.enable_gelu_approximation", "1", "0"),
        ("session.gqa_value_layout", "BNHS", "BNSH"),
        ("session.load_model_format", "ORT", "ONNX"),
    ],
)
def test_an_entry_that_would_change_results_is_refused(key, on, off):
    options, model = ours.SessionOptions(), adder().SerializeToString()
    options.add_session_config_entry(key, on)
    with pytest.raises(Refusal, match=key):
        ours.InferenceSession(model, options)
    options.add_session_config_entry(key, off)
    assert result(ours, model, options) == [[11, 22, 33]]


def test_a_seed_is_refused_only_where_it_would_matter(monkeypatch):
    def noise(**seed):
        nodes = [node("RandomNormalLike", "x", "y", **seed)]
        return model_of(nodes, {"x": X}).SerializeToString()

    monkeypatch.setattr(SETTINGS, "is_seeded", False)
    ours.set_seed(1)
    assert result(ours, noise(seed=1.0)) == result(ours, noise(seed=1.0))
    with pytest.raises(Refusal, match="RandomNormalLike"):
        ours.InferenceSession(noise())
