"""The library's `create`, `reset`, `error` and `destroy`, and its worker threads.

An instance is one block of memory: an `INSTANCE`, a `_THREAD` for each thread, a pool with one
team, and the regions. These functions use only instructions that the whole architecture has.
"""

import numpy as np

from armnn_neon.kernels import teams
from armnn_neon.runtime import records
from armnn_neon.runtime.memory import ALIGNMENT
from armnn_neon.runtime.target import ARM_FEATURES, Processor
from armnn_neon.simd import Pointer, Value, Variable, clamp, constant, loop, stack_array, when
from armnn_neon.simd.threads import atomic_add, atomic_store, call

from .interface import OPTIONS
from .writer import INSTANCE, Status, aligned, leave_if

_THREAD = records.words("pool", "number", "handle", "semaphore", itemsize=128)
"""A `sem_t` starts at the last field."""

# For each feature of x86: a leaf of CPUID, its subleaf, a register (from EAX to EDX) and a bit.
_X86_FEATURES = {
    "sse4.2": (1, 0, 2, 20),
    "fma": (1, 0, 2, 12),
    "f16c": (1, 0, 2, 29),
    "avx2": (7, 0, 1, 5),
    "avxvnni": (7, 1, 0, 4),
    "avx512bf16": (7, 1, 0, 5),
    "avx512f": (7, 0, 1, 16),
    "avx512dq": (7, 0, 1, 17),
    "avx512bw": (7, 0, 1, 30),
    "avx512vl": (7, 0, 1, 31),
    "avx512vbmi": (7, 0, 2, 1),
    "avx512vnni": (7, 0, 2, 11),
}
_OSXSAVE = (1, 0, 2, 27)
_SAVED_REGISTERS = {"avx2": 0x06, "avx512f": 0xE6}  # The bits of XCR0 that the system must set.


def header_bytes(threads: int) -> int:
    """Of all that comes before the regions."""
    team = records.TEAM.itemsize + threads * records.MEMBER.itemsize
    return _pool_at(threads) + records.TEAMS_AT + team


def _pool_at(threads: int) -> int:
    return aligned(INSTANCE.itemsize) + threads * _THREAD.itemsize


def _thread(instance: Value, number: Value) -> Pointer:
    return Pointer.at(instance + aligned(INSTANCE.itemsize), _THREAD) + number


def _has_features(target: Processor) -> Value:
    has, features = Variable(constant(True, bool)), sorted(target.features)
    if target.family == "arm":
        for entry, bit, _ in map(ARM_FEATURES.__getitem__, features):
            has.value &= (call("getauxval", entry) >> bit & 1).differs(0)
        return has.value
    registers = stack_array(np.uint32, 4)
    call("armnn_cpuid", 0, 0, registers.address)
    last_leaf = registers[0].to(np.int64)
    for leaf, subleaf, register, bit in [_X86_FEATURES[x] for x in features] + [_OSXSAVE] * (
        "avx2" in features
    ):
        call("armnn_cpuid", leaf, subleaf, registers.address)
        has.value &= (last_leaf >= leaf) & (registers[register] >> bit & 1).differs(0)
    for mask in (bits for name, bits in _SAVED_REGISTERS.items() if name in features):
        with when(has.value):
            has.value = (call("armnn_xgetbv") & mask).equals(mask)
    return has.value


def create(
    target: Processor, most_threads: int, nbytes: int, result: Value, given: Value, _: Value
) -> Value:
    """`nbytes` has room for aligning the instance."""
    leave_if(result.equals(0), Status.BAD_ARGUMENT)
    Pointer.at(result, np.int64)[0] = 0
    leave_if(~_has_features(target), Status.WRONG_PROCESSOR)
    threads, memory, allocation = (Variable(constant(x)) for x in (1, 0, 0))
    with when(given.differs(0)):
        options = Pointer.at(given, OPTIONS).record()
        threads.value, memory.value = clamp(options.threads, 1, most_threads), options.arena
        leave_if(options.arena.differs(0) & (options.arena_size < nbytes), Status.NO_MEMORY)
    with when(memory.value.equals(0)):
        memory.value = allocation.value = call("calloc", nbytes, 1)
        leave_if(memory.value.equals(0), Status.NO_MEMORY)
    instance = memory.value + (-memory.value & ALIGNMENT - 1)
    call("memset", instance, 0, header_bytes(most_threads))
    field, address = Pointer.at(instance, INSTANCE).field, instance + _pool_at(most_threads)
    pool = teams.Pool(address)
    field("allocation").store(allocation.value)
    field("pool").store(address)
    field("threads").store(threads.value)
    pool.field("cores").store(threads.value)
    for number in loop(threads.value, start=1):
        thread = _thread(instance, number)
        thread.field("pool").store(address)
        thread.field("number").store(number)
        call("sem_init", semaphore := thread.field("semaphore").address, 0, 0)
        pool.worker(number).field("semaphore").store(semaphore)
        arguments = thread.field("handle").address, 0, call("armnn_worker_address"), thread.address
        with when(call("pthread_create", *arguments).to(np.int32).differs(0)):
            _end(instance)
            leave_if(constant(True, bool), Status.NO_THREADS)
        atomic_store(pool.field("workers"), number)
    Pointer.at(result, np.int64).store(instance)
    return constant(Status.OK)


def worker(address: Value, *_: Value) -> None:
    thread = Pointer.at(address, _THREAD).record()
    teams.serve(thread.pool, thread.number, constant(0))


def reset(instance: Value, *_: Value) -> None:
    with when(instance.differs(0)):
        Pointer.at(instance, INSTANCE).field("has_state").store(constant(0))


def error(instance: Value, *_: Value) -> Value:
    """The message is the instance's first field."""
    return instance


def destroy(instance: Value, *_: Value) -> None:
    with when(instance.differs(0)):
        _end(instance)


def _end(instance: Value) -> None:
    field = Pointer.at(instance, INSTANCE).field
    pool = teams.Pool(field("pool").load())
    atomic_store(pool.field("cores"), teams.CLOSED)
    atomic_add(pool.field("version"), 1)
    for number in loop(pool.read("workers") + 1, start=1):
        thread = _thread(instance, number)
        call("sem_post", thread.field("semaphore").address)
        call("pthread_join", thread.field("handle").load(), 0)
        call("sem_destroy", thread.field("semaphore").address)
    call("free", field("allocation").load())
