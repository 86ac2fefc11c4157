"""A loop of 10,000 small iterations: from Python, exported, and in ONNX Runtime. One thread.

python benchmarks/loops.py

It needs Linux and a C compiler.
"""

import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime

import armnn_core as armnn
from armnn_tools.export import export

BODIES = {
    "a recurrent cell": "p = MatMul(a, w) q = Add(p, x) b = Tanh(q)",
    "the same with a branch": """p = MatMul(a, w) s = ReduceSum <keepdims = 0> (p)
        zero = Constant <value_float = 0.0> () c = Greater(s, zero)
        b = If (c) <then_branch = one () => (float[1, 16] t) { t = Tanh(p) },
            else_branch = other () => (float[1, 16] e) { e = Sub(x, p) }>""",
}
MODEL = """<ir_version: 10, opset_import: ["" : 21]>
loop (int64 n, bool go, float[1, 16] x) => (float[1, 16] y) {
    y = Loop (n, go, x) <body = step (int64 i, bool on, float[1, 16] a)
        => (bool next, float[1, 16] b) { next = Identity(on) BODY }>
}"""


def compare(label: str, body: str, folder: Path) -> None:
    random, model = np.random.default_rng(0), onnx.parser.parse_model(MODEL.replace("BODY", body))
    weights = random.standard_normal((16, 16), np.float32) / 8
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    data = model.SerializeToString()
    feeds = {"n": np.array(10_000), "go": np.array(True), "x": random.random((1, 16), np.float32)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs, ours = onnxruntime.InferenceSession(data, options), armnn.load(data, threads=1)
    export(data, folder, threads=1)
    build = ["cc", "runner.c", "libarmnn_model.a", "-lm", "-lpthread", "-o", "runner"]
    subprocess.run(build, cwd=folder, check=True)
    for name, array in feeds.items():
        np.save(folder / name, array)
    runner = [folder / "runner", *(f"{name}.npy" for name in feeds), "."]
    calls = {
        "from Python": lambda: 1e3 * timeit.timeit(lambda: ours.run(feeds), number=1),
        "exported": lambda: float(subprocess.check_output(runner, cwd=folder).split()[0]),
        "ONNX Runtime": lambda: 1e3 * timeit.timeit(lambda: theirs.run(None, feeds), number=1),
    }
    rounds = [[call() for call in calls.values()] for _ in range(7)]
    medians = (f"{name} {statistics.median(x):.1f} ms" for name, x in zip(calls, zip(*rounds)))
    print(f"{label}: {', '.join(medians)}")


def main() -> None:
    for label, body in BODIES.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(label, body, Path(folder))


if __name__ == "__main__":
    main()
