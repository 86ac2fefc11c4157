"""The pool of worker threads."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.runtime.cores import thread_count
from armnn_neon.runtime.workload import NativeWorkload
from armnn_neon.simd import loop, opaque
from tests.neon.test_service import eventually
from tests.support.models import ROOT

IMAGE = np.random.default_rng(0).standard_normal((1, 24, 24, 32), np.float32)


def load(threads):
    random = np.random.default_rng(1)
    network = armnn.Network()
    x = network.input("x", IMAGE.shape)
    for _ in range(3):
        x = network.add(layers.Convolution2d(), x, random.standard_normal((32, 1, 1, 32), "f4"))
        depthwise = layers.DepthwiseConvolution(padding=layers.SAME)
        x = network.add(depthwise, x, random.standard_normal((3, 3, 32), "f4"))
    network.output("y", x)
    return armnn.load(network, backends=["CpuAcc"], threads=threads)


@pytest.fixture(scope="module")
def expected():
    return load(threads=1).run(IMAGE)["y"]


@exact_kernel
def add_to_neighbour(task, source, target, tasks, private):
    """Slow enough to be interrupted, and wrong if a task is lost, early or shares its scratch."""
    private[0] = source[(task + 1) % tasks]
    for _ in loop(200):
        target[task] = private[0]
        private[0] = target[task] + 1


@pytest.mark.parametrize("threads", [2, 3, 9])
def test_every_task_runs_and_steps_keep_their_order(threads):
    plan, tasks, steps = Plan(threads), 23, 46
    buffer = plan.input(np.dtype(np.int64), tasks)
    for step in range(steps):
        source, buffer = buffer, buffer.empty(np.int64, tasks)
        cycles = 1000 * (1 + step % threads) ** 2
        arguments = {"source": source, "target": buffer, "private": Scratch(np.int64, 1)}
        plan.add(add_to_neighbour, tasks, cycles, tasks=tasks, **arguments)
    run = NativeWorkload(plan.finish([(buffer, 8 * tasks)]), None).run
    for first in range(200):
        start, result = np.arange(first, first + tasks), np.empty(tasks, np.int64)
        run([start], [result])
        np.testing.assert_array_equal(result, start + 199 * steps)


@exact_kernel
def note_the_thread(task, target, private):
    for turn in loop(2000):
        target[task] = private.address + opaque(turn) - turn


def threads_that_ran(tasks, runs):
    """How many of two threads get a task in any of `runs`."""
    plan, seen = Plan(2), set()
    target = Buffer.empty(np.int64, tasks)
    plan.add(note_the_thread, tasks, 1e6, target=target, private=Scratch(np.int64, 1))
    run, result = (
        NativeWorkload(plan.finish([(target, 8 * tasks)]), None).run,
        np.empty(tasks, np.int64),
    )
    for _ in range(runs):
        run([], [result])
        seen.update(result.tolist())
        if len(seen) == 2:
            break
    return len(seen)


def test_a_worker_takes_part():
    assert threads_that_ran(tasks=4, runs=200_000) == 2


def test_models_on_several_python_threads_share_the_workers(expected):
    def serve(model):
        return all(np.array_equal(model.run(IMAGE)["y"], expected) for _ in range(50))

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(serve, [load(threads) for threads in (2, 2, 8, None)]))


def state_of(thread):
    """R for a thread that runs or spins, and S for one that waits in the kernel."""
    return (
        Path(f"/proc/self/task/{thread.native_id}/stat").read_text().rpartition(")")[2].split()[0]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's files")
def test_idle_workers_sleep(expected):
    model = load(threads=2)
    model.run(IMAGE)
    workers = [x for x in threading.enumerate() if x.name.startswith("CpuAcc-")]
    assert workers or thread_count(2) == 1
    eventually(lambda: all(state_of(x) == "S" for x in workers))
    np.testing.assert_array_equal(model.run(IMAGE)["y"], expected)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_old_and_new_models(expected):
    model = load(threads=2)
    model.run(IMAGE)

    def child():
        for runnable in model, load(threads=2):
            np.testing.assert_array_equal(runnable.run(IMAGE)["y"], expected)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_the_interpreter_exits_while_workers_spin():
    program = "from tests.neon.test_threads import *; model = load(2); model.run(IMAGE)"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, b"")


ON_ONE_CORE = """
import psutil
from armnn_neon.runtime.cores import thread_count
psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:1])
print(thread_count(None), thread_count(8))
"""


@pytest.mark.skipif(sys.platform == "darwin", reason="it has no affinity")
def test_threads_are_within_the_affinity():
    assert subprocess.check_output([sys.executable, "-c", ON_ONE_CORE]).split() == [b"1", b"1"]
