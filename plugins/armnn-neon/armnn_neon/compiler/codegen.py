"""Numba's code generator, with our target and settings in place of those of its environment.

Numba's own instance drops AVX for processors with certain names, and follows NUMBA_OPT and the
like, which a program sets for its own functions. Code in the cache must depend only on its key.
"""

from typing import Any

import numba  # Whole: to begin with a submodule can deadlock with another thread's import.
from llvmlite import binding

from armnn_neon.runtime.target import processor

_OPTIMIZATION_LEVEL = 3


class Codegen(numba.core.codegen.JITCPUCodegen):  # type: ignore[misc]
    """It makes object files that are fit to be loaded into this process, and loads none itself."""

    _library_class = numba.core.codegen.AOTCodeLibrary

    def __init__(self) -> None:
        super().__init__("armnn_neon")
        binding.initialize_native_asmparser()

    def object_code(self, text: str) -> bytes:
        """Optimize and compile a module of IR."""
        with numba.core.compiler_lock.global_compiler_lock:
            library = self.create_library("kernel")
            module = binding.parse_assembly(text)
            module.triple = processor().triple
            module.verify()
            library.add_llvm_module(module)
            return bytes(library.emit_native_object())

    def _customize_tm_options(self, options: dict[str, Any]) -> None:
        super()._customize_tm_options(options)
        options.update(cpu=processor().name, features=processor().flags, opt=_OPTIMIZATION_LEVEL)

    def _pass_builder(self, **options: Any) -> Any:
        # Numba runs a cheap pipeline, for which it names a level, and then the full one.
        level = 0 if "opt" in options else _OPTIMIZATION_LEVEL
        return super()._pass_builder(opt=level, loop_vectorize=False, slp_vectorize=False)

    def _add_module(self, module: binding.ModuleRef) -> None:
        pass
