"""What only ours has: the launcher, `install`, and the choice of backends."""

import subprocess
import sys

import numpy as np
import pytest

from armnn_compat import litert, onnxruntime
from armnn_compat.onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as Refusal
from tests.support.litert import Operator, computed, fed, write_model
from tests.support.onnx_models import one_node
from tests.support.plugins import plugin_source

X = np.float32([1, 2])
PROGRAM = """
import importlib.metadata, multiprocessing, subprocess, sys
import ai_edge_litert.interpreter
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from tflite_runtime.interpreter import Interpreter
import neighbour

def owner():
    return onnxruntime.InferenceSession.__module__.partition(".")[0]

if __name__ == "__main__":
    assert Interpreter is ai_edge_litert.interpreter.Interpreter
    assert InvalidArgument is sys.modules["armnn_compat.onnxruntime.errors"].InvalidArgument
    assert importlib.metadata.version("tflite-runtime")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(owner(), pool.apply(owner), sys.argv[1:], flush=True)
    subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"])
    sys.exit(3)
"""


def python(*arguments, folder=None):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("how", [["app/program.py"], ["-m", "program"]], ids=["script", "module"])
def test_the_launcher_runs_a_program_and_its_children(tmp_path, how):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "program.py").write_text(PROGRAM)
    (tmp_path / "app" / "neighbour.py").touch()
    arguments = ["-m", "x", "--", "--compute", "-h"]
    folder = tmp_path / "app" if "-m" in how else tmp_path
    done = python("-m", "armnn_compat", *how, *arguments, folder=folder)
    assert done.returncode == 3, done.stderr
    assert done.stdout == f"armnn_compat armnn_compat {arguments}\narmnn_compat.onnxruntime\n"


def test_nothing_is_shadowed_before_install():
    show = "import onnxruntime; print(onnxruntime.__name__)"
    done = python("-c", f"import armnn_compat; {show}; armnn_compat.install(); {show}")
    assert done.stdout.split() == ["onnxruntime", "armnn_compat.onnxruntime"]
    assert "onnxruntime was imported before" in done.stderr


@pytest.fixture
def marked(tmp_path, monkeypatch):
    """The backend "Marked" gives 7 for a negation, so results show whether it ran."""
    factory = "return FunctionBackend('Marked', {'Negate': lambda layer, x: 0 * x + 7})"
    (tmp_path / "marked_backend.py").write_text(plugin_source("Marked", factory=factory))
    monkeypatch.setenv("ARMNN_DYNAMIC_BACKENDS_PATH", str(tmp_path))


def on_litert(operator, **options):
    data, _ = write_model(Operator(operator, [fed(X)], [computed(shape=(2,))]))
    delegates = [litert.load_delegate("/usr/lib/libarmnnDelegate.so", options)]
    interpreter = litert.Interpreter(model_content=data, experimental_delegates=delegates)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    return interpreter.get_tensor(1).tolist()


def on_onnxruntime(*providers):
    model, feed = one_node("Neg", X)
    return onnxruntime.InferenceSession(model, providers=providers).run(None, feed)[0].tolist()


def test_arm_nn_s_delegate_chooses_backends(marked):
    assert on_litert("NEG", backends="Marked,CpuRef", **{"logging-severity": "info"}) == [7, 7]
    assert on_litert("NEG", backends="CpuRef,Marked") == [-1, -2]
    assert on_litert("SQUARE", backends="Marked") == [1, 4]
    with pytest.raises(RuntimeError, match="no backend supports"):
        on_litert("SQUARE", backends="Marked", **{"disable-tflite-runtime-fallback": "true"})
    with pytest.raises(ValueError, match="no option 'backend'"):
        on_litert("NEG", backend="Marked")


def test_providers_choose_backends_unless_the_variable_does(marked, monkeypatch):
    assert on_onnxruntime() == on_onnxruntime("CPUExecutionProvider") == [-1, -2]
    assert on_onnxruntime(("ArmNNExecutionProvider", {"backends": "Marked"})) == [7, 7]
    monkeypatch.setenv("ARMNN_COMPAT_BACKENDS", "Marked,CpuRef")
    assert on_onnxruntime("CPUExecutionProvider") == on_litert("NEG", backends="CpuRef") == [7, 7]


def test_options_that_would_change_results_are_refused():
    options = onnxruntime.SessionOptions()
    with pytest.raises(Refusal, match="custom operators"):
        options.register_custom_ops_library("mine.so")
    with pytest.raises(ValueError, match="custom operators"):
        litert.InterpreterWithCustomOps(["RegisterMine"], model_content=b"x")
