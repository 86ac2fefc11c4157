"""From a Python function over SIMD operations to LLVM's IR."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from armnn_neon.simd import ir
from armnn_neon.simd.values import BUILDER, INDEX, Value, llvm_type

Body = Callable[[Value, Value, Value], Value | None]
"""Every native function takes three 64-bit words, and returns one or nothing."""


class Variant(NamedTuple):
    """A function that may not have been compiled yet. `name` and `details` identify its `body`."""

    name: str
    details: str
    body: Body

    @property
    def identity(self) -> str:
        return f"{self.name} {self.details}"

    @property
    def symbol(self) -> str:
        return f"armnn_{self.name}_{hashlib.sha256(self.identity.encode()).hexdigest()[:32]}"


def trace(body: Body, symbol: str) -> ir.Module:
    """Run `body`, and collect its operations as a C function."""
    module, word = ir.Module(), llvm_type(INDEX)
    function = ir.Function(module, ir.FunctionType(word, [word] * 3), symbol)
    function.attributes.add("noinline")
    function.attributes.add("nounwind")
    entry, start = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(entry).branch(start)
    builder = ir.IRBuilder(start)
    token = BUILDER.set(builder)
    try:
        result = body(*(Value(argument, INDEX) for argument in function.args))
    finally:
        BUILDER.reset(token)
    builder.ret(word(0) if result is None else result.ir)
    return module
