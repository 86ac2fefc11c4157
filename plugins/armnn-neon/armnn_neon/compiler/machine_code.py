"""From a traced function to an image, by way of Numba."""

from functools import cache
from typing import TYPE_CHECKING

from armnn_neon.compiler.linker import link
from armnn_neon.runtime.images import Image
from armnn_neon.runtime.target import Processor, processor

if TYPE_CHECKING:
    from armnn_neon.compiler.codegen import Codegen


def toolchain() -> str:
    """All that machine code depends on, beyond what it was traced from and tuned for."""
    import llvmlite

    return repr((llvmlite.__version__, processor().triple, processor().flags))


def image_of(module: str, level: int = 3) -> Image:
    """Have Numba optimize and compile the IR of a traced function for our target, and link it."""
    return link(code_generator(level).object_code(module))


def code_generator(level: int = 3) -> "Codegen":
    return _code_generator(processor(), level)


@cache
def _code_generator(target: Processor, level: int) -> "Codegen":
    from armnn_neon.compiler.codegen import Codegen  # A warm cache saves the import of Numba.

    return Codegen(target, level)
