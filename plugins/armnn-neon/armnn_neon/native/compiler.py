"""From a Python function over SIMD operations to machine code, by way of Numba."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir

from armnn_neon.simd.values import BUILDER, INDEX, Value, llvm_type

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


def object_code(module: ir.Module, symbol: str) -> bytes:
    """Have Numba optimise and compile a traced function for its target."""
    import numba  # It takes half a second, which a warm cache saves.
    from numba.extending import intrinsic

    binding.initialize_native_asmparser()
    signature = numba.int64(numba.int64, numba.int64, numba.int64)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, words: list[ir.Value]) -> ir.Value:
        module.triple = builder.module.triple
        context.active_code_library.add_ir_module(module)
        return builder.call(ir.Function(builder.module, _SIGNATURE, symbol), words)

    traced = intrinsic(lambda context, first, second, third: (signature, emit))

    def entry(first: int, second: int, third: int) -> Any:
        return traced(first, second, third)

    entry.__qualname__ = symbol
    jitted = numba.njit(signature, no_cpython_wrapper=True, no_cfunc_wrapper=True)(entry)
    library = jitted.overloads[signature.args].library
    _, _, (code, _) = library.serialize_using_object_code()
    return bytes(code)
