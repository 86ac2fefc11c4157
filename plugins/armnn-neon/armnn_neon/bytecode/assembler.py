"""Collects instructions. It computes no value twice, and drops those that nothing reads."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.opcodes import INSTRUCTION, Op
from armnn_neon.runtime.bytecode import FIXED_REGISTERS, Bytecode

_CURRENT: ContextVar[Assembler] = ContextVar("assembler")


class Label:
    """The target of a jump."""


class _Instruction(NamedTuple):
    op: int
    target: Any
    operands: tuple[int, ...]
    has_effect: bool


class Assembler:
    """Registers are never reused, so each keeps its value from one run to the next."""

    def __init__(self) -> None:
        self._code: list[_Instruction | Label] = []
        self._register_count = FIXED_REGISTERS
        self._constants: list[int] = []
        self._constant_registers: dict[int, int] = {}
        self._computed: ChainMap[tuple[int, ...], int] = ChainMap()

    def registers(self, count: int = 1) -> int:
        """The first of so many new ones."""
        self._register_count += count
        return self._register_count - count

    def constant(self, word: int) -> int:
        if word not in self._constant_registers:
            self._constant_registers[word] = self.blank()
            self.define(self._constant_registers[word], word)
        return self._constant_registers[word]

    def blank(self) -> int:
        """The register of a constant that `define` will give its value."""
        self._constants.append(0)
        return -len(self._constants)

    def define(self, register: int, word: int) -> None:
        self._constants[~register] = word

    def compute(self, op: int, *operands: int) -> int:
        """The register of the result, from operands that never change."""
        if (key := (op, *operands)) not in self._computed:
            self._computed[key] = self.read(op, *operands)
        return self._computed[key]

    def read(self, op: int, *operands: int) -> int:
        """As `compute`, from registers or memory that may change."""
        self._code.append(_Instruction(op, target := self.registers(), operands, False))
        return target

    def emit(self, op: int, target: int | Label = 0, *operands: int) -> None:
        self._code.append(_Instruction(op, target, operands, True))

    def place(self, label: Label) -> None:
        self._code.append(label)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: what it computes is not known after it."""
        self._computed = self._computed.new_child()
        yield
        self._computed = self._computed.parents

    def finish(self) -> Bytecode:
        """Raises OverflowError for a constant beyond 64 bits."""
        kept, positions = list[_Instruction](), dict[Any, int]()
        for x in _needed(list(_without_copies(self._code))):
            if isinstance(x, Label):
                positions[x] = len(kept)
            else:
                kept.append(x)
        rows = [(x.op, positions.get(x.target, x.target), *x.operands, 0, 0, 0)[:5] for x in kept]
        constants = np.array(self._constants[::-1], np.int64)
        return Bytecode(np.array(rows, INSTRUCTION), constants, self._register_count)


@contextmanager
def assembling() -> Iterator[Assembler]:
    """In this block, `assembler()` is a new one."""
    token = _CURRENT.set(Assembler())
    try:
        yield _CURRENT.get()
    finally:
        _CURRENT.reset(token)


def assembler() -> Assembler:
    return _CURRENT.get()


def _without_copies(code: list[_Instruction | Label]) -> Iterator[_Instruction | Label]:
    """Until a register may have changed, instructions read it, and not a copy of it."""
    originals: dict[int, int] = {}
    for x in code:
        if isinstance(x, Label):
            originals = {}
            yield x
            continue
        yield x._replace(operands=tuple(originals.get(y, y) for y in x.operands))
        if x.op in (Op.RETURN, Op.STEPS, Op.PATCH):
            originals = {}
        elif x.op == Op.MOVE and x.has_effect:
            originals = {copy: y for copy, y in originals.items() if y != x.target}
        elif x.op == Op.MOVE:
            originals[x.target] = x.operands[0]


def _needed(code: list[_Instruction | Label]) -> list[_Instruction | Label]:
    read, kept = set[int](), list[_Instruction | Label]()
    for x in reversed(code):
        if isinstance(x, Label):
            kept.append(x)
        elif x.has_effect or x.target in read:
            read.update(x.operands)
            kept.append(x)
    return kept[::-1]
