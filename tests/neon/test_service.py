"""What a long-running process needs: fair shares of the cores, stopping, and memory back."""

import _thread
import contextlib
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import armnn_core as armnn
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels import waiting
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.runtime import arena, cores
from armnn_neon.runtime.pool import POOL
from armnn_neon.runtime.workload import NativeWorkload
from armnn_neon.simd import while_
from armnn_neon.simd.threads import atomic_add
from tests.support.models import ROOT
from tests.support.open_sizes import load_open

INT64 = np.dtype(np.int64)
MB = 1 << 20


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@exact_kernel
def take_a_while(task, counts):
    """The counts are of the tasks in progress, and of those begun."""
    atomic_add(counts, 1)
    atomic_add(counts + 1, 1)
    start = waiting.milliseconds()
    with while_(lambda: waiting.milliseconds() < start + 2):
        waiting.offer_core()
    atomic_add(counts, -1)


class Caller:
    """A run of steps whose tasks take at least a millisecond each."""

    def __init__(self, threads, steps=1000, tasks=100):
        plan, self.counts = Plan(threads), np.zeros(2, INT64)
        counts = plan.input(INT64, 2)
        for _ in range(steps):
            plan.add(take_a_while, tasks, 1e9, counts=counts)
        self.workload = NativeWorkload(plan.finish([]), None)

    def run(self):
        self.workload.run([self.counts], [])

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor(1) as executor:
            begun, outcome = self.counts[1], executor.submit(self.run)
            try:
                eventually(lambda: self.counts[1] > begun)
                yield
            finally:
                self.workload.interrupt()
            assert isinstance(outcome.exception(), InterruptedError)


def check_shares(wishes, expected):
    """On a machine of 8 cores. The first caller has what it wants before and after the others."""
    cores.thread_count = lambda wanted: 8
    first, *others = callers = [Caller(wish, tasks=32) for wish in wishes]

    def busy():
        return [int(caller.counts[0]) for caller in callers]

    for _ in range(2):  # After the first round, a run that ends starts the missing workers.
        with first.running():
            eventually(lambda: busy()[0] == wishes[0])
            with contextlib.ExitStack() as stack:
                for other in others:
                    stack.enter_context(other.running())
                    time.sleep(0.02)
                if POOL._header["workers"] >= sum(expected) - len(expected):
                    eventually(lambda: busy() == expected)
                    for _ in range(20):
                        assert all(np.less_equal(busy(), expected))
                        time.sleep(0.001)
            eventually(lambda: busy()[0] == wishes[0])
        Caller(1, steps=1, tasks=1).run()
    assert POOL._header["workers"] >= sum(expected) - len(expected)


SHARES = [([3, 3], [3, 3]), ([8, 8], [4, 4]), ([8, 2], [6, 2]), ([8, 1, 8], [4, 1, 3])]


def test_callers_get_fair_shares_of_the_cores_and_no_more():
    program = "from tests.neon.test_service import *\nfor row in SHARES: check_shares(*row)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, timeout=300)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("steps", "tasks"), [(1, 10**6), (2000, 2)])
def test_an_interrupted_run_begins_no_further_task(threads, steps, tasks):
    caller = Caller(threads, steps, tasks)
    with caller.running():
        caller.workload.interrupt()
        begun = caller.counts[1]
    assert caller.counts[0] == 0
    assert caller.counts[1] <= begun + threads


def test_an_interruption_does_not_reach_a_later_run():
    caller = Caller(2, steps=2, tasks=3)
    caller.workload.interrupt()
    caller.run()
    assert caller.counts.tolist() == [0, 6]


def signal_once_it_runs(caller):
    def send():
        eventually(lambda: caller.counts[1] > 0)
        _thread.interrupt_main()

    threading.Thread(target=send).start()


@pytest.fixture
def on_ctrl_c():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread handles signals")
    earlier = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_run(on_ctrl_c, threads):
    on_ctrl_c(signal.default_int_handler)
    caller = Caller(threads, steps=1, tasks=20_000)
    signal_once_it_runs(caller)
    with pytest.raises(KeyboardInterrupt):
        caller.run()
    assert caller.counts[0] == 0
    assert caller.counts[1] < 20_000


def test_a_handler_that_returns_lets_the_run_finish_and_may_run_another(on_ctrl_c):
    caller, other, seen = Caller(2, steps=3, tasks=60), Caller(2, steps=1, tasks=4), []
    on_ctrl_c(lambda *_: (seen.append(int(caller.counts[1])), other.run()))
    signal_once_it_runs(caller)
    caller.run()
    assert (caller.counts.tolist(), other.counts.tolist()) == ([0, 180], [0, 4])
    assert 0 < seen[0] < 180


def resident():
    return psutil.Process().memory_info().rss


def test_memory_comes_back_when_sizes_are_small_again_and_on_close():
    def draw(network, x):
        wide = network.add(armnn.layers.Addition(), x, np.arange(4096, dtype=np.float32))
        return [network.add(armnn.layers.Mean(axes=(0,)), wide)]

    model = load_open("CpuAcc", draw, armnn.TensorInfo((None, 1)))

    def run(rows):
        (result,) = model.run(np.ones((rows, 1), np.float32)).values()
        np.testing.assert_array_equal(result.ravel(), np.arange(1, 4097))

    run(2)
    before = resident()
    run(4096)
    assert resident() > before + 50 * MB
    eventually(lambda: run(2) or resident() < before + 10 * MB)
    run(4096)
    model.close()
    assert resident() < before + 10 * MB


class Clock:
    """Stands in for time and for the arena's timers."""

    now, due = 0.0, None

    def __call__(self, delay, function):
        self.due, self.function = self.now + delay, function
        return SimpleNamespace(start=lambda: None, is_alive=lambda: True)

    def sleep(self, seconds):
        end = self.now + seconds
        while self.due is not None and self.due <= end:
            self.now, self.due = self.due, None
            self.function()
        self.now = end


@pytest.mark.parametrize(("period", "most"), [(0.01, 0), (0.1, 0), (0.9, 1), (3, 2)])
def test_alternating_sizes_keep_their_memory(monkeypatch, period, most):
    clock, discards, memory = Clock(), [], arena.Arena()
    monkeypatch.setattr(arena, "threading", SimpleNamespace(Timer=clock))
    monkeypatch.setattr(arena, "monotonic", lambda: clock.now)
    monkeypatch.setattr(arena, "_discard", lambda pages, start: discards.append(start))
    for _ in range(100):
        for nbytes in 64 * MB, MB:
            memory.reserve(nbytes)
            clock.sleep(period)
    assert len(discards) <= most
    discards.clear()
    memory.reserve(64 * MB)
    memory.reserve(MB)
    clock.sleep(121)
    assert discards == [MB]
