"""What bytecode does beside arithmetic: variables, conditions, loops and access to memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from armnn_core import UnsupportedOperatorException
from armnn_neon.bytecode import numbers
from armnn_neon.bytecode.assembler import Label, assembler
from armnn_neon.bytecode.numbers import Number, register_of
from armnn_neon.kernels.opcodes import LOADED, STORED, Op
from armnn_neon.runtime.bytecode import ORIGIN


class Registers:
    """Consecutive ones, which may change. They start as 0, and last from one run to the next."""

    def __init__(self, count: int) -> None:
        self.first = assembler().registers(count)

    def __getitem__(self, index: int) -> Number:
        """The present value, as an integer."""
        return Number(assembler().read(Op.MOVE, self.first + index))

    def __setitem__(self, index: int, value: Any) -> None:
        assembler().emit(Op.MOVE, self.first + index, register_of(value))

    def address(self, index: int = 0) -> Number:
        return at(Number(ORIGIN), 8 * (self.first + index))


class Variable:
    """One register. Without an `initial` value, it has that of the previous run, or 0."""

    def __init__(self, initial: Any = None) -> None:
        self._registers = Registers(1)
        if initial is not None:
            self.value = initial

    @property
    def value(self) -> Any:
        return self._registers[0]

    @value.setter
    def value(self, value: Any) -> None:
        self._registers[0] = value


def when(condition: Any) -> AbstractContextManager[None]:
    return _skipped(Op.JUMP_UNLESS, condition)


def unless(condition: Any) -> AbstractContextManager[None]:
    return _skipped(Op.JUMP_IF, condition)


@contextmanager
def _skipped(jump: Op, condition: Any) -> Iterator[None]:
    assembler().emit(jump, after := Label(), register_of(condition))
    with assembler().scope():
        yield
    assembler().place(after)


def branch(condition: Any) -> Iterator[bool]:
    """`for holds in branch(condition)` sees each of the two ways."""
    with when(condition):
        yield True
        assembler().emit(Op.JUMP, after := Label())
    with assembler().scope():
        yield False
    assembler().place(after)


@contextmanager
def while_(condition: Callable[[], Any]) -> Iterator[None]:
    assembler().place(start := Label())
    with when(condition()):
        yield
        assembler().emit(Op.JUMP_BACK, start)


def loop(stop: Any, start: Any = 0, step: Any = 1) -> Iterator[Any]:
    """As `range`, with a positive step."""
    index = Variable(start)
    with while_(lambda: index.value < stop):
        yield index.value
        index.value += step


@contextmanager
def when_changed(*keys: Any) -> Iterator[None]:
    """Skip the block if it last ran to its end with the same keys, in this or an earlier run."""
    words = [Number(x.register) for x in keys if isinstance(x, Number)]
    is_valid, earlier = Variable(), Registers(len(words))
    is_same = numbers.smallest([is_valid.value, *(earlier[i] == x for i, x in enumerate(words))])
    with unless(is_same):
        is_valid.value = 0
        yield
        for index, word in enumerate(words):
            earlier[index] = word
        is_valid.value = 1


def request(arguments: Sequence[Any], room: int = 0) -> Registers:
    """Return to whoever runs the code. The reason is the first of the arguments' registers.

    It has at least `room` registers there for an answer.
    """
    registers = Registers(max(len(arguments), room, 1))
    for index, argument in enumerate(arguments):
        registers[index] = argument
    assembler().emit(Op.RETURN, registers.first)
    return registers


def at(address: Any, offset: Any) -> Number:
    """The sum, of whose bounds nothing is known."""
    return Number(assembler().compute(Op.ADD, register_of(address), register_of(offset)))


def load(address: Any, offset: Any = 0, dtype: Any = np.int64) -> Number:
    """The number that lies `offset` bytes after an address."""
    dtype = np.dtype(dtype)
    op = Op.LOAD + _position(LOADED, {"b1": "u1", "u8": "i8", "f8": "i8"}, dtype)
    register = assembler().read(op, register_of(address), register_of(offset))
    if dtype.kind == "f":
        return numbers.any_float(register)
    if dtype == np.uint64:
        register = register_of(numbers.select(Number(register) < 0, 2**63 - 1, Number(register)))
    return Number(register)


def store(address: Any, offset: Any, value: Any, dtype: Any = np.int64) -> None:
    """Write a number `offset` bytes after an address, cast as by NumPy."""
    dtype = np.dtype(dtype)
    cast = {"b": lambda x: x != 0, "f": numbers.as_float}.get(dtype.kind, numbers.whole)
    alike = {"b1": "i1", "f8": "i8"} | {f"u{size}": f"i{size}" for size in (1, 2, 4, 8)}
    op = Op.STORE + _position(STORED, alike, dtype)
    assembler().emit(op, 0, *map(register_of, (address, offset, cast(value))))


def copy(target: Any, source: Any, nbytes: Any) -> None:
    """The two may overlap."""
    assembler().emit(Op.COPY, 0, *map(register_of, (target, source, nbytes)))


def clear(address: Any, nbytes: Any) -> None:
    assembler().emit(Op.CLEAR, 0, *map(register_of, (address, nbytes)))


def _position(known: Sequence[np.dtype[Any]], alike: dict[str, str], dtype: np.dtype[Any]) -> int:
    """`alike` has the dtypes that are read or written as another one is."""
    if (same := np.dtype(alike.get(dtype.str[1:], dtype))) not in known:
        raise UnsupportedOperatorException(f"native code has no sizes of type {dtype}")
    return known.index(same)
