"""From a traced function to machine code, by way of Numba."""

from functools import cache
from typing import TYPE_CHECKING

import llvmlite

from armnn_core.backend import BackendFault
from armnn_neon.runtime.target import processor

if TYPE_CHECKING:
    from armnn_neon.compiler.codegen import Codegen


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
    from armnn_neon.compiler.codegen import Codegen  # A warm cache saves the import of Numba.

    return Codegen()
