"""Where no code can be made, CpuAcc says why, and the model runs on the next backend."""

import os
import subprocess
import sys

import pytest

START = """
import ctypes, sys
import numpy as np
import armnn_core as armnn

def deny_executable_memory():
    if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE
        print("unsupported")
        sys.exit()

def start():
    return armnn.Runtime(armnn.CreationOptions(backends=["CpuAcc", "CpuRef"]))
"""
RUN = """
network = armnn.Network()
x = network.input("x", (1, 3))
network.output("y", network.add(armnn.layers.FullyConnected(), x, np.float32([[1, 2, 3]])))
model = armnn.load(network, runtime=runtime)
(product,) = [x for x in model.placement if x.type == "FullyConnected"]
print(model.run(np.float32([[4, 5, 6]]))["y"].item(), product.backend)
print(product.declined.get("CpuAcc"))
"""


def lines_after(steps, **settings):
    command = [sys.executable, "-c", START + steps + RUN]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    if lines == ["unsupported"]:
        pytest.skip("it needs Linux 6.3")
    return lines, done.stderr.splitlines()


def reason_after(steps, **settings):
    lines, (warning,) = lines_after(steps, **settings)
    assert lines[0] == "32.0 CpuRef"
    reason = lines[1].removeprefix("it has failed")
    assert warning.endswith(reason)
    return reason


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prctl")
@pytest.mark.parametrize(
    "steps",
    ["deny_executable_memory(); runtime = start()", "runtime = start(); deny_executable_memory()"],
    ids=["before the start", "after it"],
)
def test_compiled_kernels_run_where_memory_may_not_be_made_executable(steps):
    assert lines_after("runtime = start()") == lines_after(steps) == (["32.0 CpuAcc", "None"], [])


@pytest.mark.parametrize("package", ["numba", "llvmlite"])
def test_a_package_that_cannot_be_imported(tmp_path, package):
    (tmp_path / f"{package}.py").write_text("raise ImportError('it needs NumPy 1.9 or less')")
    steps = f"sys.path.insert(0, {str(tmp_path)!r}); runtime = start()"
    assert "needs NumPy 1.9" in reason_after(steps, ARMNN_CACHE_DIR=str(tmp_path))
