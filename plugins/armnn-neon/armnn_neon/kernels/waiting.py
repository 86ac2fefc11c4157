"""How threads spin, sleep and wake, and what they ask the operating system."""

import numpy as np

from armnn_neon.runtime.records import MAX_CORES
from armnn_neon.runtime.target import processor
from armnn_neon.simd import Pointer, Value, Variable, constant, stack_array, when
from armnn_neon.simd.threads import atomic_load, atomic_replace, atomic_store, call, pause

SPINS_PER_YIELD = 512

# CLOCK_MONOTONIC_COARSE and CLOCK_MONOTONIC_RAW_APPROX, which take a few nanoseconds to read.
_COARSE_CLOCKS = {"linux": 6, "darwin": 5}


def spin(spins: Variable[Value]) -> None:
    """One iteration of a busy wait. From a count of 0 on, the core is offered now and then."""
    pause()
    spins.value += 1
    with when((spins.value > 0) & (spins.value % SPINS_PER_YIELD).equals(0)):
        offer_core()


def offer_core() -> None:
    call("SwitchToThread" if processor().system == "win32" else "sched_yield")


def milliseconds() -> Value:
    """A clock that may lag by a tick of the scheduler."""
    if processor().system == "win32":
        return call("GetTickCount64")
    time = stack_array(np.int64, 2)
    call("clock_gettime", _COARSE_CLOCKS[processor().system], time.address)
    return time[0] * 1000 + time[1] // 1_000_000


def wake(worker: Pointer) -> Value:
    """Say whether it was asleep."""
    asleep = Variable(atomic_load(worker.field("asleep")).equals(1))
    with when(asleep.value), when(atomic_replace(worker.field("asleep"), 1, 0)):
        if processor().system == "linux":
            worker.field("waker").store(_current_core())
        call("PyThread_release_lock", worker.field("semaphore").load())
    return asleep.value


def sleep(worker: Pointer) -> None:
    atomic_store(worker.field("asleep"), 1)
    call("PyThread_acquire_lock", worker.field("semaphore").load(), 1)
    if processor().system == "linux":
        core = _current_core()
        with when(core.equals(worker.field("waker").load()) & (core >= 0) & (core < MAX_CORES)):
            _leave_core(core)


def slowdown(table: Value) -> Value:
    """That of this thread's core, or 0 if it is a fast one. Where all are, there is no table."""
    result = Variable(constant(0))
    if processor().system == "linux":
        with when(table.differs(0)):
            core = _current_core()
            with when((core >= 0) & (core < MAX_CORES)):
                result.value = Pointer.at(table, np.int64)[core]
    return result.value


def _current_core() -> Value:
    return call("sched_getcpu").to(np.int32).to(np.int64)


def _leave_core(core: Value) -> None:
    """Linux often wakes a thread on its waker's core, and takes a millisecond to part the two."""
    mask = stack_array(np.int64, MAX_CORES // 64)
    arguments = (0, MAX_CORES // 8, mask.address)
    with when(call("sched_getaffinity", *arguments).to(np.int32).equals(0)):
        allowed = mask[core // 64]
        for word in allowed & ~(constant(1) << core % 64), allowed:
            mask[core // 64] = word
            call("sched_setaffinity", *arguments)
