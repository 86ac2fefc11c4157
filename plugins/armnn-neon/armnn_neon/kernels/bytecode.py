"""The interpreter of bytecode. One function serves every model, in Python and in libraries."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from armnn_neon.kernels import teams
from armnn_neon.kernels.dispatch import built_in, run_steps
from armnn_neon.kernels.opcodes import INSTRUCTION, LOADED, STORED, Op
from armnn_neon.runtime.bytecode import ORIGIN, OVERFLOW, PATCH, POSITION, REASON
from armnn_neon.simd import (
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    elementwise,
    loop,
    select,
    when,
    while_,
)
from armnn_neon.simd.control import switch
from armnn_neon.simd.scalars import saturated_int64, with_overflow
from armnn_neon.simd.threads import atomic_load, call
from armnn_neon.simd.tracing import Variant

_JUMPS_PER_POLL = 256  # Steps poll too, so this is only for a loop that runs none.


def _floor_divide(a: Value, b: Value) -> tuple[Value, Value]:
    """The processor traps on a divisor of 0, and may on one of -1. For those it is `a * b`."""
    is_plain = (b > 0) | (b < -1)
    safe = select(is_plain, b, 1)
    rounds_up = (a % safe).differs(0) & ((a ^ safe) < 0)
    return with_overflow("smul", a // safe - rounds_up.to(np.int64), select(is_plain, 1, b))


_CHECKED: dict[int, Callable[[Value, Value], tuple[Value, Value]]] = {
    Op.ADD: partial(with_overflow, "sadd"),
    Op.SUBTRACT: partial(with_overflow, "ssub"),
    Op.MULTIPLY: partial(with_overflow, "smul"),
    Op.FLOOR_DIVIDE: _floor_divide,
}
_ON_INTEGERS: dict[int, Callable[[Value, Value], Value]] = {
    Op.MOVE: lambda a, _: a,
    Op.MINIMUM: at_most,
    Op.MAXIMUM: at_least,
    Op.LESS: operator.lt,
    Op.AT_MOST: operator.le,
    Op.EQUAL: Value.equals,
    Op.TO_FLOAT: lambda a, _: a.to(np.float64),
}
_ON_FLOATS: dict[int, Callable[[Value, Value], Value]] = {
    Op.FLOAT_ADD: operator.add,
    Op.FLOAT_SUBTRACT: operator.sub,
    Op.FLOAT_MULTIPLY: operator.mul,
    Op.FLOAT_DIVIDE: operator.truediv,
    Op.FLOAT_LESS: operator.lt,
    Op.FLOAT_AT_MOST: operator.le,
    Op.SQRT: lambda a, _: elementwise("sqrt", a),
    Op.FLOOR: lambda a, _: elementwise("floor", a),
    Op.RINT: lambda a, _: elementwise("rint", a),
    Op.TO_INTEGER: lambda a, _: saturated_int64(a),
}


def interpret(
    code: Value, address: Value, leader: teams.Leader, stop: Pointer, poll: Callable[[], None]
) -> None:
    """Go on from the `POSITION` of the registers at `address`, until a return or a `stop`."""
    registers = Pointer.at(address, np.int64)
    registers[ORIGIN] = address
    position, goes_on = Variable(registers[POSITION]), Variable(constant(True, bool))
    jumps = Variable(constant(0))

    def leave(reason: Value | int) -> None:
        registers[REASON], goes_on.value = reason, constant(False, bool)

    with while_(lambda: goes_on.value):
        x = (Pointer.at(code, INSTRUCTION) + position.value).record()
        position.value += 1
        target, a, b = x.target.to(np.int64), registers[x.a], registers[x.b]
        for op in switch(x.op, range(Op.LOAD + len(LOADED))):
            if op in _ON_INTEGERS:
                registers[target] = _as_word(_ON_INTEGERS[op](a, b))
            elif op in _ON_FLOATS:
                registers[target] = _as_word(_ON_FLOATS[op](a.view("f8"), b.view("f8")))
            elif op in _CHECKED:
                registers[target], overflows = _CHECKED[op](a, b)
                with when(overflows):
                    leave(OVERFLOW)
            elif op == Op.SELECT:
                registers[target] = select(a.differs(0), b, registers[x.c])
            elif op == Op.JUMP:
                position.value = target
            elif op in (Op.JUMP_IF, Op.JUMP_UNLESS):
                with when(a.differs(0) if op == Op.JUMP_IF else a.equals(0)):
                    position.value = target
            elif op == Op.JUMP_BACK:
                jumps.value += 1
                with when((jumps.value % _JUMPS_PER_POLL).equals(0)):
                    poll()
                position.value, goes_on.value = target, atomic_load(stop).equals(0)
            elif op == Op.RETURN:
                leave(target)
            elif op == Op.STEPS:
                run_steps((registers + target).address, a, leader, stop, poll)
                goes_on.value = atomic_load(stop).equals(0)
            elif op == Op.PATCH:
                _patch(Pointer.at(a, PATCH), b, registers + registers[x.c], registers + target)
            elif op == Op.COPY:
                with when(a.differs(b)):
                    call("memmove", a, b, registers[x.c])
            elif op == Op.CLEAR:
                call("memset", a, 0, b)
            elif op >= Op.LOAD:
                registers[target] = _as_word(Pointer.at(a + b, LOADED[op - Op.LOAD]).load())
            else:
                dtype = STORED[op - Op.STORE]
                value = registers[x.c].view("f8" if dtype.kind == "f" else "i8")
                Pointer.at(a + b, dtype).store(value.to(dtype))
    registers[POSITION] = position.value


def _as_word(x: Value) -> Value:
    return x.to(np.float64).view(np.int64) if x.dtype.kind == "f" else x.to(np.int64)


def _patch(patches: Pointer, count: Value, records: Pointer, terms: Pointer) -> None:
    for index in loop(count):
        x = (patches + index).record()
        records[x.word] = x.constant + terms[x.a] + terms[x.b] + terms[x.c]


INTERPRET = Variant("run_bytecode", "", partial(built_in, interpret))
