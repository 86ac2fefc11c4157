"""What only ours has: the launcher, `install`, and the choice of backends."""

import subprocess
import sys

import numpy as np
import pytest

from armnn_compat import litert, onnxruntime
from armnn_compat.onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as Refusal
from armnn_core.backend import FunctionBackend
from tests.support.litert import Operator, computed, fed, write_model
from tests.support.onnx_models import (
    declared,
    distance,
    model_of,
    node,
    one_node,
    onnx_runtime,
    random,
)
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


def test_a_program_can_still_configure_numpy_through_its_environment():
    done = python("-m", "armnn_compat", "-c", "import sys; print('numpy' in sys.modules)")
    assert done.stdout == "False\n"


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


@pytest.mark.parametrize(
    ("fp16", "bf16", "expected"), [(0, 1, "bf16"), (1, 1, "fp16"), (0, 0, "fp32")]
)
def test_arm_nn_s_delegate_chooses_the_precision(fp16, bf16, expected):
    options = {"reduce-fp32-to-fp16": fp16, "reduce-fp32-to-bf16": bf16}
    assert litert.load_delegate("libarmnnDelegate.so", options).target.precision == expected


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


def test_a_bound_output_is_the_array_that_the_backend_fills(register):
    filled = []

    class Noting(FunctionBackend):
        def compile(self, *arguments):
            workload = super().compile(*arguments)
            run = workload.run
            workload.run = lambda inputs, outputs: (filled.extend(outputs), run(inputs, outputs))
            return workload

    register(Noting("Noting", {"Negate": lambda layer, x: -x}))
    model, feed = one_node("Neg", X)
    providers = [("ArmNNExecutionProvider", {"backends": "Noting"})]
    session, y = onnxruntime.InferenceSession(model, providers=providers), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input(*feed.popitem())
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert (y.tolist(), [x.ctypes.data for x in filled]) == ([-1, -2], [y.ctypes.data])


def test_a_file_that_is_overwritten_is_not_taken_for_the_model(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(write_model(Operator("NEG", [fed(X)], [computed(shape=(2,))]))[0])
    interpreter = litert.Interpreter(path)
    path.write_bytes(write_model(Operator("ADD", [fed(X), X], [computed(shape=(2,))]))[0])
    with pytest.raises(RuntimeError, match="overwritten"):
        interpreter.allocate_tensors()


TOOLS = """
import numpy as np, onnx, onnxruntime
import onnxruntime.backend, onnxruntime.datasets, onnxruntime.tools.onnx_model_utils
from ai_edge_litert import compiled_model, hardware_accelerator, schema_py_generated
from onnxruntime import quantization
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
from tensorflow.lite import Interpreter

assert hardware_accelerator.HardwareAccelerator is compiled_model.HardwareAccelerator
x = np.random.default_rng(0).standard_normal((4, 64), np.float32)
expected, = onnxruntime.backend.run(onnx.load("float.onnx"), x)

class Samples(quantization.CalibrationDataReader):
    feeds = iter([{"x0": x}])
    def get_next(self):
        return next(self.feeds, None)

quantization.quantize_dynamic("float.onnx", "dynamic.onnx")
quantization.quantize_static("float.onnx", "static.onnx", Samples())
packed, scales = np.zeros((1, 1, 16), "u1"), np.zeros(1, "f")
quantize_matmul_4bits(packed, np.full((32, 1), -4, "f"), scales, np.zeros(1, "u1"), 32, 1, 32, True)
assert abs(scales) == 0.5
for name in "dynamic", "static":
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    np.save(name, session.run(None, {"x0": x})[0])
np.savez("float", x=x, y=expected)
for kind in type(session), onnxruntime.backend.backend.InferenceSession, Interpreter:
    print(kind.__module__.partition(".")[0])
"""


def test_the_real_packages_tools_run_on_our_engine(tmp_path):
    """A stand-in for TensorFlow finds its interpreter as TensorFlow does."""
    weights = random(64, 16)
    nodes, outputs = [node("MatMul", "x0,w", "y")], [declared("y", [4, 16])]
    model = model_of(nodes, [declared("x0", [4, 64])], outputs, {"w": weights})
    (tmp_path / "float.onnx").write_bytes(model.SerializeToString())
    (folder := tmp_path / "tensorflow" / "lite").joinpath("python").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / "__init__.py").write_text("from .python.interpreter import Interpreter")
    done = python("-m", "armnn_compat", "--compute", "CpuRef", "-c", TOOLS, folder=tmp_path)
    assert done.stdout.split()[-3:] == ["armnn_compat"] * 3, done.stderr
    x, y = np.load(tmp_path / "float.npz").values()
    assert distance(y, x @ weights) <= 1e-4
    for name in "dynamic", "static":
        (expected,) = onnx_runtime((tmp_path / f"{name}.onnx").read_bytes())({"x0": x})
        assert distance(np.load(tmp_path / f"{name}.npy"), expected) <= 0.01
