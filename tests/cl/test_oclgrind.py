"""The kernel tests once more in Oclgrind, a simulator that reports invalid accesses and races."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.models import ROOT, unavailable

pytestmark = pytest.mark.slow

_FAULTY = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
source = "__kernel void faulty(__global int *x) { x[0] = x[get_global_id(0)] + 1; }"
memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
cl.Program(context, source).build().faulty(cl.CommandQueue(context), (2,), (2,), memory).wait()
"""


def reports_of(folder, *arguments):
    """Run Python in Oclgrind. It must succeed; the result is what Oclgrind has to say."""
    if not shutil.which("oclgrind"):
        unavailable("oclgrind is not installed")
    log = folder / "oclgrind.log"
    checks = ["--data-races", "--uniform-writes", "--max-errors", "20"]
    environment = {**os.environ, "ARMNN_CACHE_DIR": str(folder), "PYOPENCL_CTX": "Oclgrind"}
    run = subprocess.run(
        ["oclgrind", *checks, "--log", log, sys.executable, *arguments],
        cwd=ROOT,
        env={**environment, "PYOPENCL_NO_CACHE": "1", "CI": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    return log.read_text()


def test_oclgrind_sees_faults(tmp_path):
    reports = reports_of(tmp_path, "-c", _FAULTY)
    assert "Invalid read" in reports
    assert "data race" in reports


@pytest.mark.parametrize(
    ("file", "selection"),
    [
        *(("conformance", device) for device in ("native", "capped", "discrete")),
        *(("operators", device) for device in ("native", "capped", "discrete", "least")),
        ("products", "not tuner"),
    ],
)
def test_no_invalid_access_or_race(tmp_path, file, selection):
    options = ["-p", "tests.cl.exact_buffers", "-m", "slow or not slow", "-k", selection, "-q"]
    assert reports_of(tmp_path, "-m", "pytest", f"tests/cl/test_{file}.py", *options) == ""
