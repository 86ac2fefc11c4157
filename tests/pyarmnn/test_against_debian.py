"""The programs in `programs` run unchanged on Debian's PyArmNN and on ours."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.models import model_path, unavailable

PROGRAMS = Path(__file__).parent / "programs"
DEBIAN_PYTHON = "/usr/bin/python3"


@functools.cache
def debian_has_pyarmnn():
    command = [DEBIAN_PYTHON, "-I", "-c", "import pyarmnn._generated"]
    return (
        Path(DEBIAN_PYTHON).exists() and not subprocess.run(command, capture_output=True).returncode
    )


@pytest.fixture
def on_both(tmp_path):
    """Runs a program on both at once. Gives what each printed, then what each saved; ours first."""
    if not debian_has_pyarmnn():
        unavailable("Debian's python3-pyarmnn and libarmnn-cpuref-backend22 are not installed")

    def run(program, *arguments):
        results = tmp_path / "ours.npz", tmp_path / "debian.npz"
        processes = [
            subprocess.Popen(
                [*python, PROGRAMS / program, *arguments, result], stdout=subprocess.PIPE, text=True
            )
            for python, result in zip([[sys.executable], [DEBIAN_PYTHON, "-I"]], results)
        ]
        printed = [process.communicate()[0].splitlines() for process in processes]
        assert [process.returncode for process in processes] == [0, 0]
        return printed, [dict(np.load(result)) for result in results if result.exists()]

    return run


@pytest.fixture
def on_the_cat(on_both, tmp_path):
    def run(model, size, prepare=np.asarray):
        with Image.open(model_path("inputs/cat.jpg")) as cat:
            pixels = np.asarray(cat.resize((size, size), Image.Resampling.BILINEAR))
        np.save(tmp_path / "cat.npy", prepare(pixels))
        printed, saved = on_both("models.py", model_path(model), tmp_path / "cat.npy")
        assert printed[0] == printed[1]
        return [list(arrays.values()) for arrays in saved]

    return run


def test_float_classification(on_the_cat):
    [ours], [theirs] = on_the_cat(
        "mobilenet_v1_025_224_float.tflite", 224, lambda x: np.float32(x / 127.5 - 1)
    )
    assert ours.argmax() == 286
    np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def test_quantized_classification(on_the_cat):
    [ours], [theirs] = on_the_cat("mlperf_resnet8_int8.tflite", 32, lambda x: np.int8(x - 128.0))
    assert ours.argmax() == 3
    np.testing.assert_allclose(ours, theirs, atol=1, strict=True)


def test_ssd_detection(on_the_cat):
    ours, theirs = on_the_cat("ssd_mobilenet_v1_uint8_postprocess.tflite", 300)
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    confident = theirs[2] > 0.5
    assert ours[1][confident].tolist() == theirs[1][confident].tolist() == [16]
    np.testing.assert_allclose(ours[0][confident], theirs[0][confident], atol=0.02)
    np.testing.assert_allclose(ours[2][confident], theirs[2][confident], atol=0.02)


def test_networks_built_by_hand(on_both):
    _, (ours, theirs) = on_both("layers.py")
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        tolerance = 1 if expected.dtype.itemsize == 1 else 1e-4
        np.testing.assert_allclose(ours[name], expected, 0, tolerance, err_msg=name, strict=True)


def test_every_name_default_and_helper(on_both):
    (ours, theirs), _ = on_both("values.py")
    assert [line for line in theirs if line not in set(ours)] == []
    assert [x for x in ours if not x.startswith("name")] == [
        x for x in theirs if not x.startswith("name")
    ]
