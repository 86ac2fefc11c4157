"""Each page's Python blocks and `armnn` commands run, on files that stand in for theirs.

A page is given the names that it leaves to the reader. The guide to writing a backend and the page
on PyArmNN have tests of their own.
"""

import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_tools.cli import main
from armnn_tools.export import export
from tests.support.backends import runtime_with
from tests.support.litert import Operator, computed, fed, write_model
from tests.support.models import ROOT, model_path
from tests.support.onnx_models import declared, model_of, node
from tests.tools.test_tables import CLASSIFIER

PAGES = {x.name: x.read_text() for x in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
BLOCKS = {name: re.findall(r"```py\w*\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()}
TESTED_ELSEWHERE = ("pyarmnn.md", "writing-a-backend.md")
LLAMA = "today/tiny_llama/genai_fp32"


def save(name, nodes, inputs, output):
    onnx.save(model_of(nodes, inputs, output), name)


def for_python():
    shutil.copy(model_path("today/silero_vad_sequence.onnx"), "vad.onnx")
    save("scorer.onnx", [node("Relu", "x", "scores")], [declared("x", [2])], "scores")
    batch = np.ones(2, np.float32)
    return {
        "frames": np.zeros((2, 1, 576), np.float32),
        "out=": {"model": armnn.load("scorer.onnx"), "batch": batch, "buffer": batch.copy()},
    }


def for_language_models():
    shutil.copytree(model_path(LLAMA), "smollm2")
    model, prompt = armnn.load("smollm2/model.onnx", state="auto"), np.array([[1, 2, 3]])
    inputs = {"input_ids": prompt, "attention_mask": np.ones_like(prompt)}
    together = {"model": model, "first": model.session(), "second": model.session()}
    together |= {"first_inputs": inputs, "second_inputs": inputs}
    return {"prompt": prompt, "token": 4, "run_together": together}


def for_onnx():
    inputs = [declared(x, [1, "n"], np.int64) for x in ("input_ids", "attention_mask")]
    save("encoder.onnx", [node("Mul", "input_ids,attention_mask", "y")], inputs, "y")
    return {"ids": [[5, 6]], "mask": [[1, 0]]}


def for_tflite():
    image = fed(np.zeros((1, 224, 224, 3), np.float32), name="image")
    Path("net.tflite").write_bytes(write_model(Operator("RELU", [image], [computed()]))[0])
    return {}


def for_gpuacc():
    """With this machine's device in the place of the one that the page names."""
    report = next(x for x in runtime_with("GpuAcc").backend_reports if x.id == "GpuAcc")
    save("net.onnx", [node("Relu", "x", "y")], [declared("x", [2])], "y")
    return {"replace": ("NVIDIA", report.device.split()[0])}


def for_cpuacc():
    from armnn_neon.kernels.grid import Vectors
    from armnn_neon.kernels.kernel import exact_kernel
    from armnn_neon.simd import Pointer, Value

    return {"exact_kernel": exact_kernel, "Pointer": Pointer, "Value": Value, "Vectors": Vectors}


def for_export():
    save("minilm.onnx", [node("Relu", "x", "y")], [declared("x", ["batch_size", "length"])], "y")
    return {}


def for_pytorch():
    torch = pytest.importorskip("torch")
    return {"torch": torch, "model": torch.nn.Linear(3, 2), "x": torch.ones(4, 3)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "digits", tmp_path / "examples" / "digits")
    monkeypatch.chdir(tmp_path)


def slow_if_any(text, *words):
    return pytest.param(text, marks=[pytest.mark.slow] * any(word in text for word in words))


@pytest.mark.parametrize(
    "page", [slow_if_any(x, "pytorch") for x in PAGES if BLOCKS[x] and x not in TESTED_ELSEWHERE]
)
def test_the_python_blocks_run(page):
    """A dict among the given names is for the blocks that contain its key."""
    given = globals().get(f"for_{page[:-3].replace('-', '_')}", dict)()
    names = {"armnn": armnn, "np": np, "threading": threading, **given}
    for block in BLOCKS[page]:
        for key, extra in given.items():
            names |= extra if isinstance(extra, dict) and key in block else {}
        exec(compile(block.replace(*given.get("replace", ("", ""))), page, "exec"), names)


COMMANDS = {
    line.partition(" && ")[0]
    for page in ("README.md", "command-line.md", "export.md")
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", PAGES[page], re.DOTALL)
    for line in re.findall(r"^(?:\$ )?armnn (.*)", block, re.MULTILINE)
}
FILES = {
    "model.tflite": "mlperf_resnet8_float.tflite",
    "cat.jpg": "inputs/cat.jpg",
    "decoder.onnx": "today/tiny_llama/optimum/model.onnx",
    "llama.onnx": "today/tiny_llama/optimum/model.onnx",
}


@pytest.mark.parametrize("command", [slow_if_any(x, "export") for x in sorted(COMMANDS)])
def test_the_commands_run(command, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("armnn_tools.commands.bench._in_fresh_process", _measured_here)
    monkeypatch.setattr("armnn_tools.commands.bench._SECONDS", 0)
    onnx.save(onnx.parser.parse_model(CLASSIFIER), "survival.onnx")
    (tmp_path / "passengers.csv").write_text("age,fare,town\n31,7.25,Ely\n")
    for_export()
    arguments = shlex.split(command.replace("MyNpu", "CpuAcc"))
    for name in arguments:
        if name in FILES or name.endswith(".tflite"):
            shutil.copy(model_path(FILES.get(name, name)), name)
    assert main(arguments) == 0, capfd.readouterr()


def _measured_here(benchmark, backend):
    return benchmark.measure(backend)


def test_the_c_program_runs(tmp_path):
    network = armnn.Network()
    pixels = network.add(layers.Reshape((-1,)), network.input("x", (1, 224, 224, 3), np.uint8))
    network.output("y", network.add(layers.StridedSlice((5,), (1001,), (1,)), pixels))
    export(network, tmp_path, name="model")
    include, body = re.findall(r"```c\n(#include .*?)\n(.*?)```", PAGES["export.md"], re.DOTALL)[0]
    Path("main.c").write_text(f"#include <stdio.h>\n{include}\nint main(void) {{ {body} }}")
    subprocess.run(["cc", "main.c", "libarmnn_model.a", "-lm", "-lpthread"], check=True)
    assert subprocess.check_output(["./a.out"]) == b""


def test_every_example_is_run_by_a_test():
    tests = "".join(x.read_text() for x in ROOT.glob("tests/**/test_*.py"))
    assert [x.name for x in ROOT.glob("examples/*.py") if x.name not in tests] == []
