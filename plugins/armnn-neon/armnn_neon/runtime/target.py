"""The processor that kernels are compiled for."""

import ctypes
import os
import sys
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
    InstructionSet("neon-i8mm", "arm", frozenset({"dotprod", "i8mm"}), lanes=4, registers=32),
    InstructionSet("neon-dot", "arm", frozenset({"dotprod"}), lanes=4, registers=32),
    InstructionSet("neon", "arm", frozenset(), lanes=4, registers=32),
    InstructionSet("portable", "any", frozenset(), lanes=4, registers=16),
)

_FAMILIES = {"x86_64": "x86", "aarch64": "arm", "arm64": "arm"}

# LLVM does not find these itself. For each: the entry of Linux's auxiliary vector (AT_HWCAP or
# AT_HWCAP2) and its bit, and the name of macOS's sysctl.
_ARM_FEATURES = {
    "dotprod": (16, 20, b"hw.optional.arm.FEAT_DotProd"),
    "i8mm": (26, 13, b"hw.optional.arm.FEAT_I8MM"),
}


@dataclass(frozen=True)
class Processor:
    """What LLVM is told about the machine."""

    triple: str
    name: str
    features: frozenset[str]
    lacks: frozenset[str] = frozenset()
    """Features that are not to be used, even if processors of this name usually have them."""

    @property
    def flags(self) -> str:
        """The features as LLVM reads them. The later ones win, with all that they imply."""
        signed = [("-", self.lacks), ("+", self.features)]
        return ",".join(sign + name for sign, names in signed for name in sorted(names))

    @property
    def memory_bytes_per_cycle(self) -> int:
        """About what one core can read from main memory. AMD's get twice what Intel's Xeons do."""
        return 6 if self.name.startswith("znver") else 3


@cache
def processor() -> Processor:
    """The host, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES say otherwise, as they do to Numba."""
    triple, name = binding.get_process_triple(), os.environ.get("NUMBA_CPU_NAME", "")
    if (flags := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        has = {flag[1:]: flag[0] == "+" for flag in flags.replace(",", " ").split()}
    elif name.lower() == "generic":
        name, has = "generic", {}
    else:
        has = _host_features(_family(triple))
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        has = {feature: on and not feature.startswith("avx") for feature, on in has.items()}
    if _family(triple) == "x86":
        has["64bit"] = True  # Without it, LLVM aborts on a name that it does not know.
    features = frozenset(feature for feature, on in has.items() if on)
    name = name or binding.get_host_cpu_name()
    return Processor(triple, name, features, frozenset(has) - features)


@cache
def instruction_set() -> InstructionSet:
    """The best instruction set that the processor has."""
    target = processor()
    return next(
        candidate
        for candidate in INSTRUCTION_SETS
        if candidate.family in (_family(target.triple), "any")
        and candidate.features <= target.features
    )


def _family(triple: str) -> str | None:
    return _FAMILIES.get(triple.partition("-")[0])


def _host_features(family: str | None) -> dict[str, bool]:
    try:
        has = dict(binding.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot tell on this system.
        has = {}
    if family == "arm":
        # No kernel needs scalable vectors, and a hypervisor may deny what a core's name implies.
        has = {name: on for name, on in has.items() if not name.startswith(("sve", "sme"))}
        has |= {"sve": False, "sme": False} | _arm_features(sys.platform)
    return has


def _arm_features(system: str) -> dict[str, bool]:
    """What the operating system says that every core has."""
    if system == "linux":
        getauxval = ctypes.CDLL(None).getauxval
        getauxval.argtypes, getauxval.restype = [ctypes.c_ulong], ctypes.c_ulong
        return {x: bool(getauxval(word) >> bit & 1) for x, (word, bit, _) in _ARM_FEATURES.items()}
    if system == "darwin":
        return {x: sysctl(name) != 0 for x, (_, _, name) in _ARM_FEATURES.items()}
    return {}


def sysctl(name: bytes) -> int:
    """An integer that macOS knows by name, or 0."""
    value = ctypes.c_int32()
    size = ctypes.c_size_t(ctypes.sizeof(value))
    pointers = ctypes.pointer(value), ctypes.pointer(size)
    failed = ctypes.CDLL(None).sysctlbyname(name, *pointers, None, ctypes.c_size_t(0))
    return 0 if failed else value.value
