"""The distributions, built and installed into new environments outside the checkout."""

import json
import os
import subprocess
import sys
import tarfile
import venv
import zipfile

import pytest

from tests.support.backends import runtime_with
from tests.support.models import ROOT, model_names, model_path

pytestmark = pytest.mark.slow

FOLDERS = {
    "core": ".",
    **{path.name[6:]: f"plugins/{path.name}" for path in ROOT.glob("plugins/armnn-*")},
}
HAND_BUILT = """
import numpy as np
import armnn_core as armnn

network = armnn.Network()
x = network.add(armnn.layers.FullyConnected(), network.input("x", (1, 2)), [[1, 2], [-3, -4]])
network.output("y", network.add(armnn.layers.Activation("relu"), x))
model = armnn.load(network)
print(*{place.backend for place in model.placement}, model.run([[1, 1]])["y"].tolist())
"""
CORE_ALONE = """
import sys
import armnn_core as armnn

print(armnn.Runtime().device_spec.supported_backends)
network = armnn.Network()
network.output("y", network.input("x", (1,)))
for model in network, *sys.argv[1:]:
    try:
        armnn.load(model)
    except armnn.ArmnnException as error:
        print(error)
"""
FIRST_START = """
import ctypes, os, sys
os.environ["ARMNN_CACHE_DIR"] = os.devnull
import numpy as np
import armnn_core as armnn

ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # PR_SET_MDWE, from Linux 6.3 on
for path in sys.argv[1:]:
    with armnn.load(path, backends=["CpuAcc", "CpuRef"]) as model:
        inputs = {}
        for name, x in model.inputs.items():
            shape = [n if type(n) is int else 48 if axis else 1 for axis, n in enumerate(x.shape)]
            inputs[name] = np.zeros(shape, x.dtype)
        model.run(inputs)
        assert not any("failed" in x.declined.get("CpuAcc", "") for x in model.placement), path
print("numba" in sys.modules or "llvmlite" in sys.modules)
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdists, and the wheels that were built from them."""
    folder = tmp_path_factory.mktemp("dist")
    for source in FOLDERS.values():
        subprocess.run(
            [sys.executable, "-m", "build", "--no-isolation", "-o", folder, ROOT / source],
            check=True,
        )
    return folder


def wheel(dist, name):
    (file,) = dist.glob(f"armnn_{name}-*.whl")
    return file


def environment(folder, *requirements):
    """Returns a function that runs a program of the new environment, and gives its output."""
    venv.create(folder / "env")
    programs = folder / "env" / "bin"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        programs / "python",
        "install",
        "--quiet",
        "--no-compile",
    ]
    subprocess.run([*pip, *requirements], check=True)
    return lambda program, *arguments: subprocess.check_output(
        [programs / program, *arguments], cwd=folder, text=True
    )


def classify_cat(run, backend):
    files = "mobilenet_v2_224_int8.tflite", "inputs/cat.jpg", "inputs/imagenet_labels.txt"
    model, picture, labels = map(model_path, files)
    return run("armnn", "run", model, picture, "--labels", labels, "-c", backend)


@pytest.mark.parametrize("name", FOLDERS)
def test_each_distribution_is_typed_and_licensed(dist, name):
    (sdist,) = dist.glob(f"armnn_{name}-*.tar.gz")
    with zipfile.ZipFile(wheel(dist, name)) as built, tarfile.open(sdist) as source:
        for files in built.namelist(), source.getnames():
            assert {"py.typed", "LICENSE"} <= {file.rpartition("/")[2] for file in files}


def test_the_core_alone_says_what_to_install(dist, tmp_path):
    run = environment(tmp_path, wheel(dist, "core"))
    models = model_path("mlperf_ad_int8.tflite"), model_path("mnist_cnn_float.onnx")
    backends, *errors = run("python", "-c", CORE_ALONE, *models).splitlines()
    assert backends == "()"
    for error, advice in zip(errors, ("armnn-ref", "armnn-tflite", "armnn-onnx"), strict=True):
        assert advice in error


def test_the_core_with_gpuacc_alone_runs_a_hand_built_network(dist, tmp_path):
    runtime_with("GpuAcc")
    run = environment(tmp_path, wheel(dist, "core"), wheel(dist, "cl"))
    assert run("python", "-c", HAND_BUILT) == "GpuAcc [[3.0, 0.0]]\n"


def test_real_models_run_from_the_wheels(dist, tmp_path):
    runtime_with("GpuAcc")
    run = environment(tmp_path, *dist.glob("*.whl"))
    for backend in "CpuRef", "CpuAcc", "GpuAcc":
        assert "Egyptian cat" in classify_cat(run, backend)
    assert "CpuAcc" in run("armnn", "inspect", model_path("mnist_cnn_float.onnx"))
    run("armnn", "new-backend", "Fresh")
    run("python", "-c", "import pyarmnn; pyarmnn.ITfLiteParser()")


@pytest.mark.parametrize(
    "bundle", [ROOT / "bundle", f"git+{ROOT.as_uri()}#subdirectory=bundle"], ids=["clone", "URL"]
)
def test_the_bundle_installs_all_from_its_own_checkout(tmp_path, bundle):
    run = environment(tmp_path, "--report", report := tmp_path / "report.json", bundle)
    installed = json.loads(report.read_text())["install"]
    ours = [x for x in installed if x["metadata"]["name"].startswith("armnn")]
    assert len(ours) == 8 and all(x["is_direct"] for x in ours)
    assert "Egyptian cat" in classify_cat(run, "CpuAcc")


def test_a_first_start_compiles_nothing(dist, tmp_path):
    """With no usable cache folder, and where the process may not make memory executable."""
    run = environment(
        tmp_path, *(wheel(dist, x) for x in ("core", "ref", "neon", "tflite", "onnx"))
    )
    names = [x for x in (*model_names("*.tflite"), *model_names("*.onnx")) if "edgetpu" not in x]
    assert run("python", "-c", FIRST_START, *map(model_path, names)) == "False\n"


def test_a_wheel_for_aarch64_is_built_here(tmp_path):
    command = [sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT / FOLDERS["neon"]]
    subprocess.run(
        command, env=os.environ | {"ARMNN_NEON_PLATFORM": "manylinux_2_17_aarch64"}, check=True
    )
    with zipfile.ZipFile(wheel(tmp_path, "neon")) as built:
        files = sorted(x.rpartition("/")[2] for x in built.namelist() if "/machine_code/" in x)
    assert wheel(tmp_path, "neon").name.endswith("manylinux_2_17_aarch64.whl")
    assert files == [f"linux-arm-{x}.pickle" for x in ("neon-dot", "neon-i8mm", "neon")]
