"""The worker threads of this process, and how a step's tasks are shared among them.

Each thread has a slot with a ticket: a range of the step's tasks. It takes tasks from the front
of its own range, so from step to step it stays on the same part of a tensor, and then from the
back of the others', so nobody waits for a thread that is asleep or has lost its core. Slot 0 is
that of the thread that called `run`. A worker on a slow core leaves a step's last tasks alone.
"""

import ctypes
import os
import sys
import threading
from types import SimpleNamespace

import numpy as np

from armnn_neon.compiler.library import function_address, once
from armnn_neon.runtime import cores
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    branch,
    constant,
    loop,
    select,
    stack_array,
    when,
    while_,
)
from armnn_neon.simd.threads import (
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_store,
    call,
    pause,
)


def words(*names: str, itemsize: int | None = None) -> np.dtype[np.void]:
    """A record of 64-bit integers."""
    formats = [np.int64] * len(names)
    return np.dtype({"names": names, "formats": formats, "itemsize": itemsize or 8 * len(names)})


STEP = words("function", "arguments", "tasks", "threads", "scratch", "scratch_stride")

# Words that different threads write are kept in different cache lines.
_LINE = 128
_SLOT = words("ticket", "step", "asleep", "semaphore", "waker", itemsize=_LINE)
_HEADER = words("taken", "unfinished", itemsize=_LINE)

# A ticket is, from its lowest bits: the next task, the end of the range, the step's threads.
_TASK_BITS = 24
MAX_TASKS = (1 << _TASK_BITS) - 1
_MASK_BITS = 1024  # In the C library's set of cores.
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

# An idle worker spins for about half a millisecond, and offers its core in between.
_SPINS_PER_YIELD = 512
_SPINS_BEFORE_SLEEP = 32 * _SPINS_PER_YIELD


def take(pool: Value) -> Value:
    """Try to get the workers for one run. Another Python thread may have them."""
    return atomic_replace(Pointer.at(pool, _HEADER).field("taken"), 0, 1)


def give_back(pool: Value) -> None:
    """End a successful `take`."""
    atomic_store(Pointer.at(pool, _HEADER).field("taken"), 0)


def run_task(step: SimpleNamespace, task: Value, thread: Value | int) -> None:
    """Call a step's kernel."""
    call(step.function, step.arguments, task, step.scratch + step.scratch_stride * thread)


def share(pool: Value, step: Pointer) -> None:
    """Run all the tasks of a step, with the help of the workers."""
    fields = step.record()
    unfinished = Pointer.at(pool, _HEADER).field("unfinished")
    atomic_store(unfinished, fields.tasks)
    woken = Variable(constant(False, bool))
    for rank in loop(fields.threads):
        thread = fields.threads - 1 - rank
        slot = _slot(pool, thread)
        first, end = (fields.tasks * share // fields.threads for share in (thread, thread + 1))
        slot.field("step").store(step.address)
        ticket = first | end << _TASK_BITS | fields.threads << 2 * _TASK_BITS
        atomic_store(slot.field("ticket"), ticket)
        with when(atomic_load(slot.field("asleep")).equals(1)):
            _wake(slot)
            woken.value = constant(True, bool)
    with when(woken.value):
        call(_YIELD)  # A worker that woke on this core can now leave it.
    _work(pool, constant(0), fields.threads, slowdown=constant(0))
    # To offer this core too soon would hand it to another process, for far longer than the wait.
    spins = Variable(constant(-_SPINS_BEFORE_SLEEP))
    with while_(lambda: atomic_load(unfinished) > 0):
        _spin(spins)


def _slot(pool: Value, thread: Value) -> Pointer:
    return Pointer.at(pool + _HEADER.itemsize, _SLOT) + thread


def _read_ticket(ticket: Value) -> tuple[Value, Value, Value]:
    return ticket & MAX_TASKS, ticket >> _TASK_BITS & MAX_TASKS, ticket >> 2 * _TASK_BITS


def _can_keep_up(pool: Value, threads: Value, slowdown: Value) -> Value:
    """Whether the other threads have enough left to do while this one runs a task."""
    left = Variable(constant(0))
    for thread in loop(select(slowdown > 0, threads, 0)):
        first, end, _ = _read_ticket(atomic_load(_slot(pool, thread).field("ticket")))
        left.value += end - first
    return slowdown.equals(0) | (left.value > slowdown * (threads - 1))


def _work(pool: Value, thread: Value, threads: Value, slowdown: Value) -> None:
    """Run tasks until none is left to claim.

    A step cannot end while a claimed task is unreported, so what a slot points to is read only
    after a claim, and a thread that is late by any number of steps does no harm.
    """
    for distance in loop(threads):
        slot = _slot(pool, (thread + distance) % threads)
        own = distance.equals(0)
        ticket = Variable(atomic_load(slot.field("ticket")))
        finished = Variable(constant(0))

        def claimable(ticket: Variable[Value] = ticket) -> Value:
            first, end, invited = _read_ticket(ticket.value)
            return (first < end) & (thread < invited) & _can_keep_up(pool, threads, slowdown)

        with while_(claimable):
            first, end, _ = _read_ticket(ticket.value)
            rest = ticket.value + select(own, 1, -1 << _TASK_BITS)
            with when(atomic_replace(slot.field("ticket"), ticket.value, rest)):
                step = Pointer.at(slot.field("step").load(), STEP).record()
                run_task(step, select(own, first, end - 1), thread)
                finished.value += 1
            ticket.value = atomic_load(slot.field("ticket"))
        with when(finished.value > 0):
            atomic_add(Pointer.at(pool, _HEADER).field("unfinished"), -finished.value)


def _spin(spins: Variable[Value]) -> None:
    pause()
    spins.value += 1
    with when((spins.value > 0) & (spins.value % _SPINS_PER_YIELD).equals(0)):
        call(_YIELD)


def _wake(slot: Pointer) -> None:
    atomic_store(slot.field("asleep"), 0)
    if sys.platform == "linux":
        slot.field("waker").store(_current_core())
    call("PyThread_release_lock", slot.field("semaphore").load())


def _sleep(slot: Pointer) -> None:
    atomic_store(slot.field("asleep"), 1)
    call("PyThread_acquire_lock", slot.field("semaphore").load(), 1)
    if sys.platform == "linux":
        core = _current_core()
        with when(core.equals(slot.field("waker").load()) & (core >= 0) & (core < _MASK_BITS)):
            _leave_core(core)


def _current_core() -> Value:
    return call("sched_getcpu").to(np.int32).to(np.int64)


def _leave_core(core: Value) -> None:
    """Linux often wakes a thread on its waker's core, and takes a millisecond to part the two."""
    mask = stack_array(np.int64, _MASK_BITS // 64)
    arguments = (0, _MASK_BITS // 8, mask.address)
    with when(call("sched_getaffinity", *arguments).to(np.int32).equals(0)):
        allowed = mask[core // 64]
        for word in allowed & ~(constant(1) << core % 64), allowed:
            mask[core // 64] = word
            call("sched_setaffinity", *arguments)


def _slowdown(table: Value) -> Value:
    """That of this thread's core, or 0 if it is a fast one. Where all are, there is no table."""
    slowdown = Variable(constant(0))
    if sys.platform == "linux":
        with when(table.differs(0)):
            core = _current_core()
            with when((core >= 0) & (core < _MASK_BITS)):
                slowdown.value = Pointer.at(table, np.int64)[core]
    return slowdown.value


def _serve(pool: Value, thread: Value, slowdowns: Value) -> None:
    """The life of a worker. If it falls asleep just as a step begins, the next one wakes it."""
    slot = _slot(pool, thread)
    spins = Variable(constant(_SPINS_BEFORE_SLEEP))
    with while_(lambda: constant(True, bool)):
        first, end, threads = _read_ticket(atomic_load(slot.field("ticket")))
        for has_tasks in branch(first < end):
            if has_tasks:
                _work(pool, thread, threads, _slowdown(slowdowns))
                spins.value = constant(0)
            else:
                _spin(spins)
        with when(spins.value > _SPINS_BEFORE_SLEEP):
            _sleep(slot)
            spins.value = constant(0)


def _allocate_for_good(nbytes: int) -> int:
    """Zeroed cache lines, never freed: a worker may be spinning when the interpreter exits."""
    word = ctypes.c_size_t
    allocate = ctypes.PYFUNCTYPE(word, word, word)(("PyMem_RawCalloc", ctypes.pythonapi))
    space: int = allocate(nbytes + _LINE, 1)
    return space + -space % _LINE


def _slowdown_table() -> int:
    if not (slowdowns := cores.slowdowns()):
        return 0
    table = np.array([slowdowns.get(core, 0) for core in range(_MASK_BITS)], np.int64)
    address = _allocate_for_good(table.nbytes)
    ctypes.memmove(address, table.tobytes(), table.nbytes)
    return address


def worker_function() -> int:
    return function_address("serve", "", _serve)


class Pool:
    """Daemon threads that never return to Python, started as they are first needed."""

    def __init__(self) -> None:
        self._bytes = _HEADER.itemsize + cores.MAX_THREADS * _SLOT.itemsize
        self.address = _allocate_for_good(self._bytes)
        self._slowdowns = _slowdown_table()
        self._threads = 1
        self._restart()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._restart)

    def grow(self, threads: int) -> None:
        """Have enough workers for steps of `threads` threads."""
        with self._lock:
            while self._threads < threads:
                self._start_worker(self._threads)
                self._threads += 1

    def _restart(self) -> None:
        """Begin with a clean state. A forked child has none of its parent's threads."""
        ctypes.memset(self.address, 0, self._bytes)
        self._lock = threading.Lock()
        threads, self._threads = self._threads, 1
        self.grow(threads)

    def _start_worker(self, thread: int) -> None:
        word = ctypes.c_size_t
        semaphore = ctypes.PYFUNCTYPE(word)(("PyThread_allocate_lock", ctypes.pythonapi))()
        ctypes.pythonapi.PyThread_acquire_lock(word(semaphore), 1)
        memory = memoryview((ctypes.c_char * self._bytes).from_address(self.address))
        np.frombuffer(memory, _SLOT, offset=_HEADER.itemsize)["semaphore"][thread] = semaphore
        serve = ctypes.CFUNCTYPE(word, word, word, word)(worker_function())
        arguments = (self.address, thread, self._slowdowns)
        threading.Thread(target=serve, args=arguments, name=f"CpuAcc-{thread}", daemon=True).start()


@once
def shared_pool() -> Pool:
    """The one pool of this process."""
    return Pool()
