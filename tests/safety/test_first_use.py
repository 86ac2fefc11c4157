"""Threads that load their first models together, in a process that has made nothing yet."""

import subprocess
import sys

from tests.support.models import model_path

PROGRAM = """
import gc, sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import armnn_core as armnn

backend, *paths = sys.argv[1:]
barrier = threading.Barrier(len(paths), timeout=250)
sys.setswitchinterval(1e-5)

def run(model):
    model.reset_state()
    (info,) = model.inputs.values()
    (result,) = model.run(np.linspace(0, 1, 784, dtype=info.dtype).reshape(info.shape)).values()
    return result

def first_use(path):
    barrier.wait()
    model = armnn.load(path, backends=[backend], threads=2)
    return model, run(model)

with ThreadPoolExecutor(len(paths)) as executor:
    loaded = list(executor.map(first_use, paths))
gc.collect()
litter = [np.full(size, -1) for size in range(1, 16) for _ in range(50)]  # Over what was freed.
for path, (model, first) in zip(paths, loaded):
    np.testing.assert_array_equal(run(model), first)
    np.testing.assert_allclose(first, run(armnn.load(path, backends=["CpuRef"])), 1e-4, 1e-4)
print("right")
"""


def test_four_threads_load_their_first_models_at_once(backend):
    paths = 2 * [model_path("mnist_cnn_float.onnx"), model_path("mnist_lstm_float.tflite")]
    command = [sys.executable, "-c", PROGRAM, backend, *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "right\n", "")
