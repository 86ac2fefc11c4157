"""A program for ONNX Runtime or LiteRT, which `start.py` runs on those and through the drop-in.

    python benchmarks/start_program.py MODEL [JOB]

It makes one call with inputs of ones, or does a job of `job_list.py`. It prints the time of its
first result, and its peak of memory by then. With WAIT set, it then waits for its input to end.
"""

import os
import sys
import time

import numpy as np


def litert(path):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run(feeds):
        for port in inputs:
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        return {port["name"]: interpreter.get_tensor(port["index"]) for port in outputs}

    return run, {port["name"]: (tuple(port["shape"]), port["dtype"]) for port in inputs}


def onnx_runtime(path):
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    types = {
        port.name: (
            tuple(size if isinstance(size, int) else None for size in port.shape),
            port.type[len("tensor(") : -1].replace("float", "float32"),
        )
        for port in session.get_inputs()
    }
    return lambda feeds: dict(zip(names, session.run(None, feeds))), types


def ones(types):
    yield {name: np.ones([n or 1 for n in shape], dtype) for name, (shape, dtype) in types.items()}


def main(path, job=None):
    if job:
        from job_list import JOBS
    run, types = (litert if path.endswith(".tflite") else onnx_runtime)(path)
    shapes = {name: shape for name, (shape, _) in types.items()}
    calls = JOBS[job].calls(shapes, np.random.default_rng(0)) if job else ones(types)
    outputs, first = run(next(calls)), time.time()
    with open("/proc/self/status") as status:  # noqa: PTH123
        peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    try:
        while True:
            outputs = run(calls.send(outputs))
    except StopIteration:
        print(first, peak, flush=True)
    if os.environ.get("WAIT"):
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
