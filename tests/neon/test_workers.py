"""Compiling on several cores gives the same code as on one, whatever becomes of the workers."""

import sys
import time

import pytest

from armnn_neon.compiler import machine_code, workers
from armnn_neon.simd import tracing

MODULES = [str(tracing.trace(lambda a, b, _, n=n: a * n + b, f"f{n}")) for n in range(8)]


@pytest.fixture(scope="module")
def expected():
    return {module: machine_code.image_of(module) for module in MODULES}


def test_a_worker_gives_the_same_code(expected):
    codes, deadline = {}, time.monotonic() + 120
    with workers._worker(list(MODULES), codes):
        while len(codes) < len(MODULES) and time.monotonic() < deadline:
            time.sleep(0.05)
    assert codes == expected


@pytest.mark.parametrize("executable", [sys.executable, "/missing/python", "", None])
def test_all_is_compiled_with_or_without_workers(executable, expected, monkeypatch):
    monkeypatch.setattr(sys, "executable", executable)
    assert sorted(workers.compile_all(MODULES, cores=3)) == sorted(expected.items())


@pytest.mark.parametrize(("name", "value"), [("frozen", True), ("executable", "/usr/bin/uwsgi")])
def test_another_program_is_not_started_again(name, value, monkeypatch):
    monkeypatch.setattr(sys, name, value, raising=False)
    assert workers.affordable_processes() == 0
