"""General kernels, and the specialised ones that take over from them."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import armnn_core as armnn
from armnn_neon.runtime.cores import thread_count
from armnn_tools.conformance import CASES
from armnn_tools.conformance.cases.table import FULL_SIZE
from tests.neon.guards import guard_pages
from tests.neon.test_conformance import LEFT_TO_CPUREF

RUNNABLE = [x for x in CASES if not x.invalid_inputs and not x.name.startswith(LEFT_TO_CPUREF)]
START = """
import os, sys, time
import numpy as np
import armnn_core as armnn
from armnn_neon.runtime import runner, specialising, workload

random, network = np.random.default_rng(0), armnn.Network()
x = network.input("x", (600, 64))
y = network.add(armnn.layers.FullyConnected(), x, random.standard_normal((64, 64), np.float32))
network.output("y", network.add(armnn.layers.Addition(), x, y))
rows = random.standard_normal((600, 64), np.float32)
models, workloads, make = [], [], workload.NativeWorkload.__init__
workload.NativeWorkload.__init__ = lambda self, *given: make(self, *given) or workloads.append(self)

def load(threads):
    models.append(armnn.load(network, backends=["CpuAcc"], threads=threads))
    return models[-1]

def is_specialised():
    return not any(x._schedule.recipes for x in workloads)
"""
UNTIL_SPECIALISED = """
specialising._PATIENCE, threads, seen = 0, int(sys.argv[1]), set()
def native_run(*given):
    run = runner.native_run(*given)
    def watched(*arrays):
        if process := specialising.COMPILER._process:
            cores = getattr(os, "sched_getaffinity", lambda _: {0})
            seen.add((given[-1], len(cores(0)) if threads == 1 else 1))
        run(*arrays)
    return watched
workload.native_run = native_run
allowed = getattr(os, "sched_getaffinity", str)(0)
model = load(threads)
first = model.run(rows)["y"].tobytes()
assert not is_specialised()
while not workloads[-1]._is_final:
    assert model.run(rows)["y"].tobytes() == first
    assert allowed == getattr(os, "sched_getaffinity", str)(0)
    time.sleep(0.02)
assert is_specialised() and model.run(rows)["y"].tobytes() == first
assert (max(threads - 1, 1), 1) in seen, seen
print(*{name.partition(".")[0] for name in sys.modules})
"""


def results(case, kernels):
    network, inputs = case.build()
    options = {"CpuAcc": {"kernels": kernels}}
    with guard_pages(), armnn.load(network, backends=["CpuAcc"], backend_options=options) as model:
        outputs = model.run(dict(zip(network.inputs, inputs))).values()
    # LLVM may swap or negate operands, which decides no more than the sign and payload of a NaN.
    return [(np.where(x == x, x, np.nan) if x.dtype.kind == "f" else x).tobytes() for x in outputs]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(x, marks=[pytest.mark.slow] if i % 13 or FULL_SIZE in x.name else [])
        for i, x in enumerate(RUNNABLE)
    ],
    ids=str,
)
def test_both_kinds_of_kernel_give_the_same_bits(case):
    assert results(case, "general") == results(case, "specialised")


def test_an_unknown_kind_of_kernel_is_refused():
    with pytest.raises(armnn.ArmnnException, match=r"kernels must be one of .*not 'fast'"):
        results(RUNNABLE[0], "fast")


def python(program, folder, *arguments, **options):
    environment = os.environ | {"ARMNN_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", START + program, *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **options)


def output(program, folder, *arguments):
    text, _ = (process := python(program, folder, *arguments)).communicate(timeout=300)
    assert process.returncode == 0
    return text.split()


@pytest.fixture(scope="module")
def general(tmp_path_factory):
    """Makes cache folders that hold the model's general kernels, as an installed package does."""
    folder = tmp_path_factory.mktemp("cache")
    assert output("load(2).run(rows); print(is_specialised())", folder) == ["False"]
    return lambda target: shutil.copytree(folder, target / "cache")


@pytest.mark.parametrize("threads", [2, pytest.param(1, marks=pytest.mark.slow)])
def test_another_process_specialises_a_running_model_and_later_ones(general, tmp_path, threads):
    if threads > thread_count(threads) or (threads == 1 and sys.platform != "linux"):
        pytest.skip("the compiler has no core to run on")
    folder = general(tmp_path)
    assert {"numba", "llvmlite"}.isdisjoint(output(UNTIL_SPECIALISED, folder, str(threads)))
    later = "load(1).run(rows); print(is_specialised(), 'llvmlite' in sys.modules)"
    assert output(later, folder) == ["True", "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"], ids=["exit", "killed"])
def test_the_compiler_does_not_outlive_its_process(general, tmp_path, ending):
    """This Numba never finishes its import, so the compiler cannot end by being done."""
    (tmp_path / "numba.py").write_text("import time; time.sleep(600)")
    program = f"""
specialising._PATIENCE = 0
sys.path.insert(0, {str(tmp_path)!r})
model = load(2)
while not specialising.COMPILER._process:
    model.run(rows)
print(specialising.COMPILER._process.pid, flush=True)
{ending}
"""
    with python(program, general(tmp_path)) as parent:
        status, deadline = Path("/proc", parent.stdout.readline().strip(), "stat"), time.time() + 60
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while status.read_text().split()[2] != "Z":
            assert time.time() < deadline
            time.sleep(0.05)


def test_a_compiler_that_fails_leaves_the_general_kernels_in_place(general, tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError")
    program = f"""
specialising._PATIENCE = 0
sys.path.insert(0, {str(tmp_path)!r})
model = load(2)
first = model.run(rows)["y"]
while not workloads[-1]._is_final:
    model.run(rows), time.sleep(0.02)
print(is_specialised(), np.array_equal(model.run(rows)["y"], first))
"""
    assert output(program, general(tmp_path)) == ["False", "True"]
