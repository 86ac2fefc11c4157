"""What a user does first, with no setting, on a platform that has no other runtime to ask.

The `windows` session runs this on CpuAcc, and the `rusticl` session on GpuAcc.
"""

import json
import shutil
import subprocess

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.models import model_path

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("accelerated", ["CpuAcc", "GpuAcc"])]

MESA_REMARK = "MESA: warning: Treating load_kernel_arg in control flow as uniform"


def command(*arguments):
    """The JSON that the installed `armnn` prints. It must succeed without a warning."""
    line = [shutil.which("armnn"), *map(str, arguments), "--json"]
    done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    warnings = [x for x in done.stderr.splitlines() if not x.startswith(MESA_REMARK)]
    assert (done.returncode, warnings) == (0, []), done.stdout
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "name",
    [
        "mlperf_resnet8_float.tflite",
        "mnist_lstm_float.tflite",
        "mobilenet_v2_224_int8.tflite",
        "mobilenet_v1_05_128_qdq.onnx",
        "ultraface_rfb320_float.onnx",
    ],
)
def test_a_real_model_runs_alone_as_on_cpuref(accelerated, name):
    ours, reference = (
        armnn.load(model_path(name), backends=[backend], threads=2)
        for backend in (accelerated, "CpuRef")
    )
    random = np.random.default_rng(0)
    (info,) = ours.inputs.values()
    x = (100 * random.random([size or 1 for size in info.shape])).astype(info.dtype)
    for found, expected in zip(ours.run(x).values(), reference.run(x).values()):
        if found.dtype.kind == "f" and "qdq" not in name:
            assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)
        else:
            level = 1 / 255 if found.dtype.kind == "f" else 1  # Of the last layer, a softmax.
            np.testing.assert_allclose(found, expected, rtol=0, atol=level)


def test_the_command_reads_a_digit(accelerated):
    model, picture = model_path("mnist_cnn_float.onnx"), model_path("inputs/digit_7.png")
    (run,) = command("run", model, picture, "-c", accelerated, "--threads=2")["runs"]
    assert np.argmax(run["outputs"][0]["values"]) == 7


@pytest.mark.parametrize("subcommand", ["inspect", "profile", "bench", "compare"])
def test_the_other_commands_use_the_backend(accelerated, subcommand):
    report = command(subcommand, model_path("mnist_cnn_float.onnx"), "-c", accelerated)
    assert accelerated in json.dumps(report)


def test_the_conformance_kit_passes_with_two_threads(accelerated):
    assert accelerated in json.dumps(command("check", accelerated, "--threads=2"))
