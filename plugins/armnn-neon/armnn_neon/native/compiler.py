"""From a Python function over SIMD operations to machine code, by way of Numba."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import llvmlite
from llvmlite import ir

from armnn_core.backend import BackendFault
from armnn_neon.simd.target import processor
from armnn_neon.simd.values import BUILDER, INDEX, Value, llvm_type

if TYPE_CHECKING:
    from armnn_neon.native.codegen import Codegen

Body = Callable[[Value, Value, Value], Value | None]
"""Every native function takes three 64-bit words, and returns one or nothing."""

_WORD = llvm_type(INDEX)
_SIGNATURE = ir.FunctionType(_WORD, [_WORD] * 3)


def trace(body: Body, symbol: str) -> ir.Module:
    """Run `body`, and collect its operations as a C function."""
    module = ir.Module()
    function = ir.Function(module, _SIGNATURE, symbol)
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
    builder.ret(_WORD(0) if result is None else result.ir)
    return module


def toolchain() -> str:
    """All that machine code depends on, beyond what it was traced from."""
    target = processor()
    return repr((llvmlite.__version__, target.triple, target.name, target.flags))


def object_code(module: str) -> bytes:
    """Have Numba optimize and compile the IR of a traced function, for our target."""
    try:
        return _codegen().object_code(module)
    except Exception as error:
        reason = f"Numba cannot compile a kernel: {type(error).__name__}: {error}"
        raise BackendFault(reason) from error


@cache
def _codegen() -> "Codegen":
    from armnn_neon.native.codegen import Codegen  # A warm cache saves the import of Numba.

    return Codegen()
