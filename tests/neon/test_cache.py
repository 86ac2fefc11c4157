"""The cache of compiled kernels, seen from fresh processes."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import numpy as np
import armnn_core as armnn

network = armnn.Network()
x = network.input("x", (1, 3))
network.output("y", network.add(armnn.layers.FullyConnected(), x, np.float32([[1, 2, 3]])))
result = armnn.load(network, backends=["CpuAcc"], threads=1).run(np.float32([[4, 5, 6]]))
print(result["y"].item(), "compiled" if "numba" in sys.modules else "cached")
"""
LOGGER = """
import sys
sys.stderr = type("Logger", (), {"write": lambda self, text: None, "flush": lambda self: None})()
"""
NUMBA_SETTINGS = {
    "NUMBA_DISABLE_JIT": "1",
    "NUMBA_OPT": "0",
    "NUMBA_SLP_VECTORIZE": "1",
    "NUMBA_LOOP_VECTORIZE": "0",
    "NUMBA_DEBUGINFO": "1",
}


def start(folder, stderr=subprocess.PIPE, before="", **settings):
    environment = os.environ | {"ARMNN_CACHE_DIR": str(folder)} | settings
    command = [sys.executable, "-c", before + PROGRAM]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def outcome(process):
    """Whether the process, which must be right and quiet, compiled or read the cache."""
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors or "") == (0, "")
    value, source = output.split()
    assert float(value) == 32
    return source


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The files that two processes leave, when they fill one cache at once."""
    folder = tmp_path_factory.mktemp("cache")
    assert "compiled" in map(outcome, [start(folder), start(folder)])
    return {path.name: path.read_bytes() for path in (folder / "cpuacc").iterdir()}


def write(folder, files):
    (folder / "cpuacc").mkdir()
    for name, content in files.items():
        (folder / "cpuacc" / name).write_bytes(content)


def test_a_warm_start_does_not_import_numba(filled, tmp_path):
    write(tmp_path, filled)
    assert outcome(start(tmp_path)) == "cached"


def test_only_what_the_model_needs_is_compiled(filled):
    assert len({content[32:] for content in filled.values()}) == 2  # The product and the runner.


def test_damaged_files_are_replaced(filled, tmp_path):
    contents = list(filled.values())
    damaged = [
        b"",
        contents[1][:-9],
        contents[2][:99] + b"\xff" * 9 + contents[2][108:],
        contents[0],
    ]
    write(tmp_path, dict(zip(filled, damaged, strict=True)))
    assert outcome(start(tmp_path)) == "compiled"
    assert outcome(start(tmp_path)) == "cached"


@pytest.mark.parametrize(
    "before", ["import sys; sys.stderr.close()", LOGGER], ids=["closed", "log"]
)
def test_kernels_compile_whatever_standard_error_is(tmp_path, before):
    assert outcome(start(tmp_path, before=before)) == "compiled"


def test_the_code_does_not_depend_on_numbas_other_settings(filled, tmp_path):
    assert outcome(start(tmp_path, **NUMBA_SETTINGS)) == "compiled"
    assert {path.name: path.read_bytes() for path in (tmp_path / "cpuacc").iterdir()} == filled


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="it needs a pseudo-terminal")
def test_an_unusable_folder_costs_only_time_and_a_terminal_sees_progress(tmp_path):
    (tmp_path / "file").touch()
    screen, terminal = os.openpty()
    assert outcome(start(tmp_path / "file", stderr=terminal)) == "compiled"
    assert b"CpuAcc: compiling" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
