"""Numba's code generator, with our target and settings in place of those of its environment.

Numba's own instance drops AVX for processors with certain names, and follows NUMBA_OPT and the
like, which a program sets for its own functions. Code in the cache must depend only on its key.
"""

from typing import Any

import numba  # Whole: to begin with a submodule can deadlock with another thread's import.
from llvmlite import binding

from armnn_neon.runtime.target import Processor

_BASELINES = {"x86": "x86-64", "arm": "generic"}


class _Library(numba.core.codegen.AOTCodeLibrary):  # type: ignore[misc]
    """One pipeline of passes in place of three. The others prepare for inlining and for counting
    references, neither of which a kernel does."""

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self.codegen._data_layout  # noqa: SLF001

    def _optimize_final_module(self) -> None:
        passes = self.codegen.pass_builder()
        passes.getModulePassManager().run(self._final_module, passes)


class Codegen(numba.core.codegen.AOTCPUCodegen):  # type: ignore[misc]
    """It makes position-independent ELF objects for any processor, and loads none itself."""

    _library_class = _Library

    def __init__(self, target: Processor, level: int) -> None:
        self._triple, self._level = target.triple, level
        super().__init__("armnn_neon")
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        binding.initialize_native_asmparser()
        self._tm = binding.Target.from_triple(target.triple).create_target_machine(
            _BASELINES[target.family], target.flags, level, "pic", "small"
        )
        self._data_layout = str(self._tm.target_data)
        self._tuning = binding.get_host_cpu_name() if target.tuning == "host" else target.tuning

    def object_code(self, text: str) -> bytes:
        """Optimize and compile a module of IR."""
        # llvmlite has no way to give a function an attribute with a value.
        text = text.replace(" nounwind", f' nounwind "tune-cpu"="{self._tuning}"', 1)
        with numba.core.compiler_lock.global_compiler_lock:
            library = self.create_library("kernel")
            module = binding.parse_assembly(text)
            module.triple = self._triple
            module.verify()
            library.add_llvm_module(module)
            return bytes(library.emit_native_object())

    def pass_builder(self) -> Any:
        return self._pass_builder(opt=self._level, loop_vectorize=False, slp_vectorize=False)

    def _create_empty_module(self, name: str) -> Any:
        module = super()._create_empty_module(name)
        if self._data_layout:  # Numba's constructor makes one for the host, before there is any.
            module.triple = self._triple
        return module
