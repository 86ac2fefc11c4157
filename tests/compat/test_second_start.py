"""A program's second process starts from the store, with no parser and no compiler."""

import os
import subprocess
import sys

import numpy as np

from tests.compat.tflite_files import counter_model
from tests.support.litert import Operator, computed, fed, write_model
from tests.support.models import ROOT, model_path
from tests.support.onnx_models import declared, graph_of, model_of, node

PROGRAM = """
import sys
import numpy as np
import onnxruntime
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter

for name in "fixed", "open", "loop":
    providers = ["CUDAExecutionProvider"] * (name == "open") + ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(f"{name}.onnx", providers=providers)
    print(session.get_inputs(), session.get_outputs(), session.get_modelmeta().graph_name)
    for length in (2,) if name == "fixed" else (2, 3):
        print(session.run(None, {"x": np.ones(length, "f"), "count": np.array(3)}))

for path, shape in ("fixed.tflite", [2]), ("fixed.tflite", [3]), (sys.argv[1], [1, 28, 28]):
    interpreter = Interpreter(path)
    interpreter.resize_tensor_input(0, shape)
    interpreter.allocate_tensors()
    print(interpreter.get_input_details(), interpreter.get_tensor_details()[-1])
    for _ in range(2):
        interpreter.set_tensor(0, np.full(shape, 0.1, "f"))
        interpreter.invoke()
        print(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))

interpreter = Interpreter("counter.tflite")
print(interpreter.get_signature_list())
print(CompiledModel.from_file("counter.tflite").get_signature_list())
print(interpreter.get_signature_runner("assign")(value=np.float32(4)))
for length in 1, 3:
    print(interpreter.get_signature_runner("count")(x=np.ones(length, "f"), step=np.float32(1)))

heavy = "armnn_onnx armnn_tflite onnx tflite numba llvmlite armnn_core.compiler armnn_core.layers"
print([name for name in heavy.split() if name in sys.modules])
"""


def write_models(folder):
    carried = [declared("i", [], "i8"), declared("go", [], "?"), declared("a", ["n"])]
    steps = [node("Identity", "go", "on"), node("Add", "a,a", "b")]
    body = graph_of(steps, carried, [declared("on", [], "?"), declared("b", ["n"])])
    for name, size, only in [
        ("fixed", 2, node("Neg", "x", "y")),
        ("open", "n", node("Neg", "x", "y")),
        ("loop", "n", node("Loop", "count,,x", "y", body=body)),
    ]:
        model = model_of([only], [declared("x", [size]), declared("count", [], "i8")])
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    negation = Operator("NEG", [fed(np.float32([1, 2]))], [computed(shape=(2,))])
    (folder / "fixed.tflite").write_bytes(write_model(negation)[0])
    (folder / "counter.tflite").write_bytes(counter_model())


def test_descriptions_and_runs_come_from_the_store(tmp_path):
    write_models(tmp_path)
    lstm = os.fspath(model_path("mnist_lstm_float.tflite"))
    command = [sys.executable, "-m", "armnn_compat", "-c", PROGRAM, lstm]
    without_gpu = os.environ | {"OCL_ICD_VENDORS": os.fspath(tmp_path), "PYTHONWARNINGS": "ignore"}
    first, second = (
        subprocess.check_output(command, cwd=tmp_path, env=without_gpu, text=True).splitlines()
        for _ in range(2)
    )
    assert second == [*first[:-1], "[]"]


def test_a_first_start_infers_shapes_only_when_asked():
    script = """
import sys, pathlib
from armnn_compat import onnxruntime
(output,) = onnxruntime.InferenceSession(pathlib.Path(sys.argv[1]).read_bytes()).get_outputs()
print(output.name, output.type, "onnx" in sys.modules, output.shape[1:])
"""
    command = [sys.executable, "-c", script, ROOT / "examples" / "digits" / "digits.onnx"]
    assert subprocess.check_output(command, text=True) == "probabilities tensor(float) False [10]\n"
