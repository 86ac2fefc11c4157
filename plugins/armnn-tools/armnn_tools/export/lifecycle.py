"""The library's `create`, `run`, `reset`, `error` and `destroy`, and its worker threads.

An instance is one block of memory: the regions; an `INSTANCE`, whose address the caller holds; a
`_THREAD` for each thread; a pool with one team; and the registers of the bytecode. These functions
use only instructions that the whole architecture has.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from armnn_neon.kernels import bytecode, teams
from armnn_neon.runtime import records
from armnn_neon.runtime.bytecode import DONE, FIXED_REGISTERS, OVERFLOW, POSITION, REASON
from armnn_neon.runtime.memory import ALIGNMENT
from armnn_neon.runtime.target import ARM_FEATURES, Processor
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    clamp,
    constant,
    loop,
    stack_array,
    when,
    while_,
)
from armnn_neon.simd.threads import atomic_add, atomic_store, call
from armnn_neon.simd.values import as_index, builder

from .interface import OPTIONS, Status

_MESSAGE_BYTES = 512
INSTANCE = np.dtype(
    [
        ("message", np.uint8, _MESSAGE_BYTES),
        *((x, np.int64) for x in ("allocation", "pool", "threads", "has_state", "stop")),
    ]
)

PARAMETERS = range(FIXED_REGISTERS, FIXED_REGISTERS + 5)
"""The registers that point to the instance, the inputs, the outputs, the data and the code."""

MESSAGE_VALUES = 48
"""A request of the bytecode is a status, the offset of a format, and up to so many values."""

DRAW_KEY = -1
"""In the place of a status: the answer is what `getrandom` returns, and its 8 bytes."""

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


class Layout(NamedTuple):
    """What the functions must know of a model."""

    threads: int
    region_bytes: int
    constant_count: int
    register_count: int
    instructions: int
    constants: int
    overflow_message: int
    """These three are offsets in the data."""
    draws_keys: bool

    @property
    def registers_at(self) -> int:
        """The offset of register 0 in an instance."""
        team = records.TEAM.itemsize + self.threads * records.MEMBER.itemsize
        return _pool_at(self.threads) + records.TEAMS_AT + team + 8 * self.constant_count

    @property
    def instance_bytes(self) -> int:
        """`run` reads all the values that a message may have, even at the last registers."""
        return self.registers_at + 8 * (self.register_count + MESSAGE_VALUES)

    @property
    def arena_bytes(self) -> int:
        """With room for aligning it."""
        return ALIGNMENT + self.region_bytes + self.instance_bytes


def aligned(count: int) -> int:
    return count + -count % ALIGNMENT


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


def create(target: Processor, layout: Layout, result: Value, given: Value, _: Value) -> Value:
    most_threads, nbytes = layout.threads, layout.arena_bytes
    _leave_if(result.equals(0), Status.BAD_ARGUMENT)
    Pointer.at(result, np.int64)[0] = 0
    _leave_if(~_has_features(target), Status.WRONG_PROCESSOR)
    threads, memory, allocation = (Variable(constant(x)) for x in (1, 0, 0))
    with when(given.differs(0)):
        options = Pointer.at(given, OPTIONS).record()
        threads.value, memory.value = clamp(options.threads, 1, most_threads), options.arena
        _leave_if(options.arena.differs(0) & (options.arena_size < nbytes), Status.NO_MEMORY)
    with when(memory.value.equals(0)):
        memory.value = allocation.value = call("calloc", nbytes, 1)
        _leave_if(memory.value.equals(0), Status.NO_MEMORY)
    instance = memory.value + (-memory.value & ALIGNMENT - 1) + layout.region_bytes
    call("memset", instance, 0, layout.instance_bytes)
    constants, constant_bytes = call("armnn_data") + layout.constants, 8 * layout.constant_count
    call("memcpy", instance + (layout.registers_at - constant_bytes), constants, constant_bytes)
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
            _leave_if(constant(True, bool), Status.NO_THREADS)
        atomic_store(pool.field("workers"), number)
    Pointer.at(result, np.int64).store(instance)
    return constant(Status.OK)


def run(layout: Layout, instance: Value, inputs: Value, outputs: Value) -> Value:
    _leave_if(instance.equals(0), Status.BAD_ARGUMENT)
    Pointer.at(instance, np.uint8)[0] = 0
    registers, data = Pointer.at(instance + layout.registers_at, np.int64), call("armnn_data")
    for register, value in zip(PARAMETERS, (instance, inputs, outputs, data, call("armnn_code"))):
        registers[register] = value
    registers[POSITION] = 0

    def interpreted() -> Value:
        """The first word of the request that it returns for."""
        call("armnn_interpret", instance, data + layout.instructions, registers.address)
        _leave_if(registers[REASON].equals(DONE), Status.OK)
        with when(registers[REASON].equals(OVERFLOW)):
            _write_message(instance, data + layout.overflow_message)
            _leave_if(constant(True, bool), Status.OVER_LIMIT)
        return registers[registers[REASON]]

    if layout.draws_keys:
        with while_(lambda: interpreted().equals(DRAW_KEY)):
            answer = registers + registers[REASON]
            answer[0] = call("getrandom", (answer + 1).address, 8, 0)
    else:
        interpreted()
    request = registers + registers[REASON]
    _write_message(instance, data + request[1], *(request[2 + i] for i in range(MESSAGE_VALUES)))
    return request[0]


def interpret(instance: Value, instructions: Value, registers: Value) -> None:
    field = Pointer.at(instance, INSTANCE).field
    leader = teams.Leader(teams.Pool(field("pool").load()), field("threads").load(), field("stop"))
    bytecode.interpret(instructions, registers, leader, field("stop"), lambda: None)
    leader.leave()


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


def _leave_if(condition: Value, status: Status) -> None:
    with when(condition):
        builder().ret(constant(status).ir)


def _write_message(instance: Value, *format_and_values: Value) -> None:
    module, kind = builder().module, ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 3, True)
    snprintf = module.globals.get("snprintf") or ir.Function(module, kind, "snprintf")
    arguments = instance, as_index(_MESSAGE_BYTES), *format_and_values
    builder().call(snprintf, [x.ir for x in arguments])
