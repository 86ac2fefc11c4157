"""Loops, branches and variables that exist when the kernel runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from numpy.typing import DTypeLike

from armnn_neon.simd import ir
from armnn_neon.simd.values import Operand, Pointer, Value, as_index, builder

Held = TypeVar("Held", Value, Pointer)


def _allocate(kind: ir.Type, count: int = 1) -> ir.Value:
    """Stack space. LLVM keeps it in registers only if it is declared in the entry block."""
    with builder().goto_entry_block():
        return builder().alloca(kind, count)


def stack_array(dtype: DTypeLike, count: int) -> Pointer:
    """A few uninitialised elements on the stack."""
    pointer = Pointer(None, dtype)
    space = _allocate(ir.IntType(8), count * pointer.dtype.itemsize)
    space.align, space.type = 64, ir.PointerType()
    return pointer.like(space)


class Variable(Generic[Held]):
    """A value or pointer that a `loop` or a `when` changes: assign to `.value`."""

    def __init__(self, initial: Held) -> None:
        self._initial: Held = initial
        self._space = _allocate(initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Held:
        """What was assigned last."""
        return self._initial.like(builder().load(self._space))

    @value.setter
    def value(self, value: Held) -> None:
        builder().store(value.ir, self._space)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the block only if a scalar condition holds."""
    with builder().if_then(condition.ir):
        yield


def branch(condition: Value) -> Iterator[bool]:
    """Both sides of an if-else: `for holds in branch(condition)` sees True, then False."""
    with builder().if_else(condition.ir) as (then, otherwise):
        with then:
            yield True
        with otherwise:
            yield False


def switch(value: Value, cases: Iterable[int]) -> Iterator[int]:
    """A jump table: `for case in switch(value, cases)` sees each case. Others do nothing."""
    after = builder().append_basic_block()
    table = builder().switch(value.ir, after)
    for case in cases:
        table.add_case(case, block := builder().append_basic_block())
        builder().position_at_end(block)
        yield case
        builder().branch(after)
    builder().position_at_end(after)


@contextmanager
def while_(condition: Callable[[], Value]) -> Iterator[None]:
    """Repeat the block while a condition holds."""
    test, body, after = (builder().append_basic_block() for _ in range(3))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(condition().ir, body, after)
    builder().position_at_end(body)
    yield
    _keep_as_written(builder().branch(test))
    builder().position_at_end(after)


def loop(
    stop: Operand, *, start: Operand = 0, step: Operand = 1, nonempty: bool = False
) -> Iterator[Value]:
    """A run-time `range`, for a `for` statement without `break`. The step is positive.

    `nonempty` promises at least one turn, which saves the test before the first.
    """
    first, last = as_index(start), as_index(stop)
    counter = Variable(first)
    body, after = builder().append_basic_block(), builder().append_basic_block()
    if nonempty:
        builder().branch(body)
    else:
        builder().cbranch((first < last).ir, body, after)
    builder().position_at_end(body)
    index = counter.value
    yield index
    following = index.like(builder().add(index.ir, as_index(step).ir, flags=["nsw"]))
    counter.value = following
    _keep_as_written(builder().cbranch((following < last).ir, body, after))
    builder().position_at_end(after)


def _keep_as_written(back_edge: ir.Instruction) -> None:
    """Stop LLVM from unrolling or vectorising a loop, which would only add compile time."""
    module = builder().module
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.isvectorized", ir.IntType(32)(1)]),
    ]
    name = str(len(module.metadata))
    itself = ir.FormattedConstant(ir.MetaDataType(), f"!{name}")  # A loop's node starts with it.
    identity = ir.MDValue(module, [itself, *hints], name=name)
    back_edge.set_metadata("llvm.loop", identity)
