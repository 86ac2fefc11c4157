"""Damaged models either run or are refused: no crash, no hang, no foreign exception."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.safety.mutants import REAL_MODELS
from tests.support.backends import runtime_with
from tests.support.models import ROOT, model_path, unavailable

pytestmark = pytest.mark.parametrize("file_format", REAL_MODELS)

# 10,000 mutants of each format. Compiling for OpenCL takes longest, so it gets the fewest.
BATCHES = [
    *[("CpuAcc", first, 1000) for first in range(1000, 8000, 1000)],
    *[("CpuRef", first, 1000) for first in (8000, 9000)],
    *[("GpuAcc", first, 500) for first in (10_000, 10_500)],
]


def try_mutants(file_format, backend, first, count):
    runtime_with(backend)
    if file_format == "pt2" and not find_spec("armnn_torch"):
        unavailable("armnn-torch is not installed")
    for name in REAL_MODELS[file_format]:
        model_path(name)
    command = [
        sys.executable,
        "-m",
        "tests.safety.mutants",
        file_format,
        backend,
        str(first),
        str(count),
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    last_line = result.stdout.splitlines()[-1:]
    assert result.returncode == 0, f"mutant {last_line}: {result.stderr}"
    outcomes = json.loads(last_line[0])
    assert "faults" not in outcomes, result.stderr
    assert min(outcomes["ran"], outcomes["refused"]) > count / 20


def test_some_mutants(file_format):
    try_mutants(file_format, "CpuAcc", 0, 60 if file_format == "pt2" else 300)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "first", "count"), BATCHES)
def test_many_mutants(file_format, backend, first, count):
    try_mutants(file_format, backend, first, count)
