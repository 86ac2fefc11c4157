"""What all subcommands have in common; then backends, inspect, bench and profile."""

import json
import subprocess
import sys

import pytest

from armnn_core import Model
from armnn_tools.cli import main
from armnn_tools.commands import backends
from tests.support.models import ROOT, model_path

LOOSE_PLUGINS = ROOT / "examples" / "plugins"
SHARED = ("-b", LOOSE_PLUGINS, "-c", "SoftmaxOnly,CpuRef")

ECHOES_OPTIONS = """
class Backend(FunctionBackend):
    def __init__(self):
        super().__init__("Planted", {})
    def create_backend_context(self, options):
        return options
    def get_device_name(self):
        return f"{self.context.threads} {self.context.settings}"
"""


def test_help_loads_no_runtime():
    script = "import sys; from armnn_tools.cli import main; main(['--help']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "new-backend" in words
    assert not {"numpy", "armnn_core", "PIL", "psutil"} & set(words)


def test_version_and_no_subcommand(armnn):
    assert armnn("--version").out.startswith("armnn 0.")
    assert armnn().code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("frobnicate", "No such command"),
        ("run", "MODEL"),
        ("inspect m --threads 0", "--threads"),
        ("inspect missing.tflite", "missing.tflite: No such file"),
        ("inspect page.tflite", "HTML"),
        ("inspect model.onnx -c Nothing", "no such plugin is installed"),
        ("inspect model.onnx -s 1,2", "NAME=1,3,48,320"),
        ("inspect model.onnx -s z=1,2", 'no input "z"'),
        ("inspect model.onnx --backend-option tune", "ID.NAME=VALUE"),
        ("inspect model.onnx -c CpuRef --dot nowhere/x.dot", "nowhere/x.dot"),
        ("inspect model.onnx -s m=2", 'no input or open size "m"; its open sizes are n'),
        ("inspect model.onnx --state x", "INPUT=OUTPUT"),
        ("bench model.onnx -c Nothing", "Nothing is unavailable"),
        ("compare model.onnx -c CpuRef", "two different backends"),
        ("check Nothing", "Nothing is unavailable"),
        ("new-backend ../up", "cannot name a backend"),
        ("new-backend Core", "a name that Arm NN uses"),
        ("new-backend Npu --directory .", "not empty"),
    ],
)
def test_errors_are_one_line(armnn, onnx_file, tmp_path, arguments, message):
    onnx_file({"x": [1, "n"]}, ("Relu", ["x"], "y"))
    (tmp_path / "page.tflite").write_text("<!DOCTYPE html><html></html>")
    assert message in armnn(*arguments.split()).error


def test_traceback_on_request(tmp_path):
    with pytest.raises(FileNotFoundError):
        main(["--traceback", "inspect", str(tmp_path / "missing.tflite")])


def test_backends_says_why_one_is_unusable(armnn, plugin, tmp_path, monkeypatch):
    monkeypatch.setitem(backends.BUNDLED, "Absent", "armnn-absent")
    plugin(ECHOES_OPTIONS)
    (tmp_path / "broken_backend.py").write_text("import a_missing_driver")
    settings = "--backend-option", "Planted.fast=true", "--backend-option", "Planted.device=0:1"
    outcome = armnn("backends", "-b", tmp_path, "--threads", 3, *settings, "--json")

    found = {row["id"]: row for row in outcome.json["backends"]}
    assert (outcome.code, outcome.err) == (0, "")
    assert found["Planted"]["device"] == "3 {'fast': True, 'device': '0:1'}"
    assert found["CpuRef"]["origin"].startswith("armnn-ref")
    assert "a_missing_driver" in found["broken_backend"]["reason"]
    text = armnn("backends", "-b", tmp_path).out
    assert "is unusable: ModuleNotFoundError" in text
    assert "Absent is not installed: pip install ./plugins/armnn-absent" in text


def test_inspect_shows_placement_with_reasons(armnn, tmp_path):
    model = model_path("micro_speech_int8.tflite")
    document = armnn("inspect", model, *SHARED, "--json", "--dot", "model.dot").json
    assert [(x["shape"], x["dtype"]) for x in document["inputs"]] == [([1, 1960], "int8")]
    assert document["outputs"][0]["quantization"]["scales"] == [1 / 256]
    *others, softmax = document["layers"]
    assert (softmax["type"], softmax["backend"], softmax["declined"]) == (
        "Softmax",
        "SoftmaxOnly",
        {},
    )
    assert all(x["backend"] == "CpuRef" and "SoftmaxOnly" in x["declined"] for x in others)
    assert "SoftmaxOnly declined 1 FullyConnected: " in armnn("inspect", model, *SHARED).out

    drawing = (tmp_path / "model.dot").read_text().splitlines()
    assert len({line.split("fillcolor")[1] for line in drawing if "fillcolor" in line}) == 2
    assert sum("dashed" in line for line in drawing) == 1


def test_a_model_that_does_not_take_the_usual_sizes_asks_for_others(armnn, onnx_file):
    model = onnx_file({"x": ["n", "m"], "w": [5, 2]}, ("MatMul", ["x", "w"], "y"))
    outcome = armnn("inspect", model, "-c", "CpuRef")
    assert "--input-shape" in outcome.error
    assert "float32[n,m]" in outcome.out
    assert "with -s n=1 -s m=128: give other" in armnn("profile", model, "-c", "CpuRef").error
    assert armnn("profile", model, "-c", "CpuRef", "-s", "m=5").code == 0


def test_inspect_names_the_open_sizes_and_folds_what_repeats(armnn, onnx_file):
    inputs = {f"x{i}": ["batch", "length", 4] for i in range(9)}
    nodes = [("Neg", ["x0"], "sum0")]
    for i in range(1, 9):
        nodes += [("Sin", [f"x{i}"], f"sin{i}"), ("Add", [f"sum{i - 1}", f"sin{i}"], f"sum{i}")]
    arguments = "inspect", onnx_file(inputs, *nodes, ("Flatten", ["sum8"], "y")), "-c", "CpuRef"
    lines = [line.split() for line in armnn(*arguments).out.splitlines()]
    assert ["x{0..8}", "float32[batch,length,4]"] in lines
    assert ["8", "times:"] in lines
    assert ["Reshape", "CpuRef", "float32[batch,4*length]", "y"] in lines
    assert armnn(*arguments, "--all").out.count("Addition") == 8
    assert "float32[batch,28]" in armnn(*arguments, "-s", "length=7").out


@pytest.mark.parametrize("form", ["optimum", "genai_int4"])
@pytest.mark.parametrize(
    ("flags", "new", "past"),
    [
        ("", 128, 0),
        ("-s sequence_length=3 -s past_sequence_length=9", 3, 9),
        ("-s sequence_length=3 --state auto", 3, 0),
        ("-s sequence_length=1 -s past_sequence_length=9 --state auto", 1, 9),
    ],
)
def test_a_language_model_is_profiled_at_named_sizes(armnn, monkeypatch, form, flags, new, past):
    def watch(model, inputs):
        masks.append((inputs["input_ids"].shape, inputs["attention_mask"].shape, model.length))
        return profile(model, inputs)

    masks, profile = [], Model.profile
    monkeypatch.setattr(Model, "profile", watch)
    path = model_path(f"today/tiny_llama/{form}/model.onnx")
    assert armnn("profile", path, "-c", "CpuRef", "--runs", 1, *flags.split()).code == 0
    assert masks == [((1, new), (1, past + new), past * ("state" in flags))] * 2


def test_input_shape_fixes_open_dimensions(armnn, onnx_file):
    model = onnx_file({"a=b": ["n", "m"]}, ("Relu", ["a=b"], "y"))
    document = armnn("inspect", model, "-c", "CpuRef", "-s", "a=b=2x5", "--json").json
    assert document["outputs"][0]["shape"] == [2, 5]


def test_bench_times_each_backend_and_counts_its_layers(armnn):
    outcome = armnn("bench", model_path("micro_speech_int8.tflite"), *SHARED, "--runs", 7, "--json")
    partial, whole = outcome.json["results"]
    assert (partial["backend"], partial["own_layers"]) == ("SoftmaxOnly", 1)
    assert whole["own_layers"] == whole["layers"] == partial["layers"]
    latencies = list(whole["latency_ms"].values())
    assert latencies == sorted(latencies)
    assert whole["runs"] == 7
    assert min(latencies[0], whole["load_ms"], whole["memory_mib"]) > 0


def test_bench_goes_on_after_a_backend_that_dies(armnn, plugin):
    dying = plugin(
        "import os\n"
        "def Backend(): return FunctionBackend('Planted', {'Softmax': lambda *_: os._exit(3)})"
    )
    model = model_path("micro_speech_int8.tflite")
    outcome = armnn("bench", model, "-b", dying, "-c", "Planted,CpuRef", "--runs", 1)
    assert "Planted: its process died" in outcome.error
    assert outcome.out.splitlines()[1].startswith("CpuRef")


def test_profile_covers_every_layer_and_writes_a_trace(armnn, backend, tmp_path):
    arguments = model_path("mlperf_ad_int8.tflite"), "-c", backend, "--json"
    layers = armnn("inspect", *arguments).json["layers"]
    steps = armnn("profile", *arguments, "--runs", 1, "--trace", "trace.json").json["steps"]
    transfers = {"upload", "download"} if backend == "GpuAcc" else set()
    assert {name for x in steps for name in x["names"]} == {x["name"] for x in layers} | transfers
    assert {x["backend"] for x in steps} == {backend}

    title, *slices = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert title["args"]["name"] == backend
    assert [x["dur"] for x in slices] == pytest.approx([1e3 * x["duration_ms"] for x in steps])


def test_profile_top_shows_the_slowest_first(armnn):
    arguments = "profile", model_path("micro_speech_int8.tflite"), *SHARED, "--runs", 1
    first, second = armnn(*arguments, "--top", 2, "--json").json["steps"]
    assert first["duration_ms"] >= second["duration_ms"]
    assert "SoftmaxOnly  Softmax" in armnn(*arguments).out
