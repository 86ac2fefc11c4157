"""The time from the start of a process to its first result, beside the format's own runtime.

    python benchmarks/start.py MODEL ... [--rounds 9] [--cold]

The figures are medians over rounds in which the kinds of process take turns. All have Python's
bytecode cached. Ours load on CpuAcc and CpuRef, and a compiled cache checks the model's content.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OURS = """
import sys, numpy, armnn_core
model = armnn_core.load(sys.argv[1], backends=["CpuAcc", "CpuRef"], {options})
model.run(*(numpy.ones([n or 1 for n in x.shape], x.dtype) for x in model.inputs.values()))
"""
LITERT = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1])
model.allocate_tensors()
for x in model.get_input_details():
    model.set_tensor(x["index"], numpy.ones(x["shape"], x["dtype"]))
model.invoke()
[model.get_tensor(x["index"]) for x in model.get_output_details()]
"""
ONNX_RUNTIME = """
import sys, numpy, onnxruntime
model = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
def ones(x):
    dtype = "float32" if x.type == "tensor(float)" else x.type[len("tensor("):-1]
    return numpy.ones([n if isinstance(n, int) else 1 for n in x.shape], dtype)
model.run(None, {x.name: ones(x) for x in model.get_inputs()})
"""


def seconds(program: str, model: Path, **environment: str) -> float:
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, "-c", f"{program}import time; print(time.time())", model]
    start = time.time()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return float(done.stdout) - start


def row(model: Path, rounds: int, scratch: str, *, cold: bool) -> list[str]:
    own = LITERT if model.suffix == ".tflite" else ONNX_RUNTIME
    programs = own, OURS.format(options=f"cache={scratch!r}"), OURS.format(options="")
    _, *timed = ([seconds(x, model) for x in programs] for _ in range(1 + rounds))
    theirs, compiled, kernels = map(statistics.median, zip(*timed))
    cells = [f"{theirs:.3f}", *(f"{x:.3f} ({x / theirs:.2f})" for x in (compiled, kernels))]
    if cold:
        cells.append(f"{seconds(programs[-1], model, ARMNN_CACHE_DIR=scratch):.1f}")
    return [model.name, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cold", action="store_true", help="also start with no kernels cached")
    arguments = parser.parse_args()
    header = ["Seconds", "Own runtime", "Compiled cache (ratio)", "Cached kernels (ratio)"]
    header += ["Nothing cached"] * arguments.cold
    print(f"| {' | '.join(header)} |\n| --- |{' ---: |' * (len(header) - 1)}")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            cells = row(model, arguments.rounds, scratch, cold=arguments.cold)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
