"""A saved schedule in another process, which has no compiler."""

import pickle
import subprocess
import sys
from unittest import mock

import numpy as np

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.runtime.workload import NativeWorkload
from tests.support.open_sizes import load_open

RESTORE = """
import pickle, sys, types
import numpy as np
import armnn_neon
from armnn_neon.runtime.memory import aligned_copy

backend, options = armnn_neon.BackendFactory(), types.SimpleNamespace(threads=None)
backend.create_backend_context(options), backend.get_device_name(), backend.get_rates(options)
saved, values, image, expected = pickle.load(sys.stdin.buffer)
object.__setattr__(saved, "constants", tuple(map(aligned_copy, saved.constants)))
workload, result = backend.restore(None, saved, options), np.zeros_like(expected)
workload.resize(values)
workload.run([image], [result])
assert np.array_equal(result, expected)
print(*sys.modules)
"""
COMPILER = (
    "numba",
    "llvmlite",
    *(f"armnn_neon.{x}" for x in ("compiler", "lowering", "kernels", "simd")),
)


def test_open_sizes_are_restored_and_run_without_the_compiler():
    random = np.random.default_rng(0)

    def draw(network, x):
        weights = random.standard_normal((24, 3, 3, 8), np.float32)
        x = network.add(layers.Convolution2d(padding=layers.SAME), x, weights)
        return [network.add(layers.ResizeBilinear((9, 7), half_pixel_centers=True), x)]

    image = random.standard_normal((2, 20, 30, 8), np.float32)
    resize = mock.patch.object(
        NativeWorkload, "resize", autospec=True, side_effect=NativeWorkload.resize
    )
    with resize as spy, load_open("CpuAcc", draw, armnn.TensorInfo((None, None, None, 8))) as model:
        (expected,) = model.run(image).values()
        workload, values = spy.call_args.args
        job = pickle.dumps((workload.save(), values, image, expected))
    modules = subprocess.check_output([sys.executable, "-c", RESTORE], input=job).decode().split()
    assert [name for name in modules if name.startswith(COMPILER)] == []
