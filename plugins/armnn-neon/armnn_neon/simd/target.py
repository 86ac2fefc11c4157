"""The processor that kernels are compiled for, found as Numba finds it but without importing it."""

import os
from dataclasses import dataclass
from functools import cache

from llvmlite import binding


@dataclass(frozen=True)
class InstructionSet:
    """A family of vector instructions and the size of its register file."""

    name: str
    family: str
    features: frozenset[str]
    lanes: int
    """The 32-bit values in one register."""
    registers: int


_AVX2 = frozenset({"avx2", "fma"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}

# The best comes first.
INSTRUCTION_SETS = (
    InstructionSet("avx512-vnni", "x86", _AVX512 | {"avx512vnni"}, lanes=16, registers=32),
    InstructionSet("avx512", "x86", _AVX512, lanes=16, registers=32),
    InstructionSet("avx2-vnni", "x86", _AVX2 | {"avxvnni"}, lanes=8, registers=16),
    InstructionSet("avx2", "x86", _AVX2, lanes=8, registers=16),
    InstructionSet("neon-dot", "arm", frozenset({"dotprod"}), lanes=4, registers=32),
    InstructionSet("neon", "arm", frozenset(), lanes=4, registers=32),
    InstructionSet("portable", "any", frozenset(), lanes=4, registers=16),
)

_FAMILIES = {"x86_64": "x86", "aarch64": "arm", "arm64": "arm"}


@dataclass(frozen=True)
class Processor:
    """What LLVM is told about the machine."""

    triple: str
    name: str
    features: frozenset[str]

    @property
    def memory_bytes_per_cycle(self) -> int:
        """About what one core can read from main memory. AMD's get twice what Intel's Xeons do."""
        return 6 if self.name.startswith("znver") else 3


@cache
def processor() -> Processor:
    """Numba's target: the host, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES say otherwise."""
    name = os.environ.get("NUMBA_CPU_NAME", binding.get_host_cpu_name())
    host = "" if name.lower() == "generic" else binding.get_host_cpu_features().flatten()
    flags = os.environ.get("NUMBA_CPU_FEATURES", host).split(",")
    features = {flag[1:] for flag in flags if flag.startswith("+")}
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        features = {feature for feature in features if not feature.startswith("avx")}
    return Processor(binding.get_process_triple(), name, frozenset(features))


@cache
def instruction_set() -> InstructionSet:
    """The best instruction set that Numba's target has."""
    target = processor()
    family = _FAMILIES.get(target.triple.partition("-")[0])
    return next(
        candidate
        for candidate in INSTRUCTION_SETS
        if candidate.family in (family, "any") and candidate.features <= target.features
    )
