"""Numba's code generator, with our target and settings in place of those of its environment.

Numba's own instance drops AVX for processors with certain names, and follows NUMBA_OPT and the
like, which a program sets for its own functions. Code in the cache must depend only on its key.
"""

from typing import Any

import numba  # Whole: to begin with a submodule can deadlock with another thread's import.
from llvmlite import binding

from armnn_neon.runtime.target import Processor

_OPTIMIZATION_LEVEL = 3
_BASELINES = {"x86": "x86-64", "arm": "generic"}


class Codegen(numba.core.codegen.AOTCPUCodegen):  # type: ignore[misc]
    """It makes position-independent ELF objects for any processor, and loads none itself."""

    def __init__(self, target: Processor) -> None:
        self._triple = target.triple
        super().__init__("armnn_neon")
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        binding.initialize_native_asmparser()
        self._tm = binding.Target.from_triple(target.triple).create_target_machine(
            _BASELINES[target.family], target.flags, _OPTIMIZATION_LEVEL, "pic", "small"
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

    def _create_empty_module(self, name: str) -> Any:
        module = super()._create_empty_module(name)
        if self._data_layout:  # Numba's constructor makes one for the host, before there is any.
            module.triple = self._triple
        return module

    def _pass_builder(self, **options: Any) -> Any:
        # Numba runs a cheap pipeline, for which it names a level, and then the full one.
        level = 0 if "opt" in options else _OPTIMIZATION_LEVEL
        return super()._pass_builder(opt=level, loop_vectorize=False, slp_vectorize=False)
