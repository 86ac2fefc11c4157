"""The processor that kernels are compiled for: this one, unless a block is `targeting` another."""

import contextlib
import ctypes
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class InstructionSet:
    """A family of vector instructions and the size of its register file."""

    name: str
    family: str
    features: frozenset[str]
    lanes: int
    """The 32-bit values in one register."""
    registers: int


_AVX2 = frozenset({"avx2", "fma", "f16c"})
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

AMX = frozenset({"amx-tile", "amx-int8", "amx-bf16"})
HALF_ARITHMETIC = frozenset({"fullfp16"})
PRODUCT_EXTRAS = {
    "avx512-vnni": AMX | {"avx512bf16"},
    "neon-i8mm": HALF_ARITHMETIC | {"bf16"},
    "neon-dot": HALF_ARITHMETIC,
    "neon": HALF_ARITHMETIC,
}
"""Further instructions for products that a processor of the set may have. They add kernels."""
_EXTRAS = {"avx512-vnni": {"avx512vbmi"}, "portable": {"sse4.2"}}
"""What kernels also use where a processor of the set has it. Results do not depend on it."""

# Code is linked from ELF objects on every system. Only Windows has another calling convention.
_TRIPLES = {
    ("linux", "x86"): "x86_64-unknown-linux-gnu",
    ("linux", "arm"): "aarch64-unknown-linux-gnu",
    ("darwin", "x86"): "x86_64-unknown-linux-gnu",
    ("darwin", "arm"): "aarch64-unknown-linux-gnu",
    ("win32", "x86"): "x86_64-pc-windows-msvc-elf",
}
_FAMILIES = {"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm"}

# LLVM's name for each feature of x86, and NumPy's.
_X86_FEATURES = {"sse4.2": "SSE42", "fma": "FMA3"} | {
    name: name.upper() for name in _AVX512 - {"fma"} | {"avx512vnni", "avx512vbmi"}
}
# For the features that NumPy may not know: glibc's number for a leaf of CPUID, a register (from EAX
# to EDX) and a bit.
_GLIBC_FEATURES = {
    "avxvnni": (6, 0, 4),
    "avx512bf16": (6, 0, 5),
    "amx-bf16": (1, 3, 22),
    "amx-tile": (1, 3, 24),
    "amx-int8": (1, 3, 25),
}
# For each feature of Arm: the entry of Linux's auxiliary vector (AT_HWCAP or AT_HWCAP2) and its
# bit, and the name of macOS's sysctl.
ARM_FEATURES = {
    "fullfp16": (16, 10, "hw.optional.arm.FEAT_FP16"),
    "dotprod": (16, 20, "hw.optional.arm.FEAT_DotProd"),
    "i8mm": (26, 13, "hw.optional.arm.FEAT_I8MM"),
    "bf16": (26, 14, "hw.optional.arm.FEAT_BF16"),
}


class UnsupportedPlatformError(Exception):
    """There is no code for this system or processor."""


@dataclass(frozen=True)
class Processor:
    """All that a plan and its code depend on. The code runs wherever the `features` exist."""

    system: str
    """As `sys.platform` names it. Android counts as "linux"."""
    family: str
    features: frozenset[str]
    is_amd: bool = False
    tuning: str = "generic"
    """LLVM's name for the core that instructions are scheduled for, or "host"."""

    @classmethod
    def of(cls, system: str, machine: str, set_name: str) -> Self:
        """Any processor with that instruction set: `Processor.of("linux", "aarch64", "neon")`."""
        (chosen,) = [x for x in INSTRUCTION_SETS if x.name == set_name]
        return cls(system, _FAMILIES[machine.lower()], chosen.features)

    @cached_property
    def instruction_set(self) -> InstructionSet:
        """The best one that it has."""
        return next(
            candidate
            for candidate in INSTRUCTION_SETS
            if candidate.family in (self.family, "any") and candidate.features <= self.features
        )

    @property
    def name(self) -> str:
        """Such as "AMD x86-64 +avx512vbmi (avx512-vnni)". Processors of one name share plans."""
        kind = {"x86": "x86-64", "arm": "AArch64"}[self.family]
        names = {"amx" if x in AMX else x for x in self.features - self.instruction_set.features}
        extras = "".join(f" +{x}" for x in sorted(names))
        return f"{'AMD ' * self.is_amd}{kind}{extras} ({self.instruction_set.name})"

    @property
    def triple(self) -> str:
        return _TRIPLES[self.system, self.family]

    @property
    def flags(self) -> str:
        """The features as LLVM reads them. macOS and Android keep register x18 for themselves."""
        own = {"neon", "reserve-x18"} if self.family == "arm" else set()
        return ",".join(f"+{name}" for name in sorted(self.features | own))

    @property
    def memory_bytes_per_cycle(self) -> int:
        """About what one core can read from main memory. AMD's get twice what Intel's Xeons do."""
        return 6 if self.is_amd else 3


_other: ContextVar[Processor | None] = ContextVar("processor", default=None)


def processor() -> Processor:
    return _other.get() or host()


def instruction_set() -> InstructionSet:
    return processor().instruction_set


@contextlib.contextmanager
def targeting(other: Processor) -> Iterator[None]:
    """In this block, this thread plans and compiles for another processor."""
    token = _other.set(other)
    try:
        yield
    finally:
        _other.reset(token)


def cached_per_processor(function: Callable[P, T]) -> Callable[P, T]:
    """`lru_cache`, for a function whose result depends on the processor that is targeted."""

    @lru_cache(maxsize=1024)
    def cached(_: Processor, /, *arguments: Any, **keywords: Any) -> T:
        return function(*arguments, **keywords)

    return wraps(function)(
        lambda *arguments, **keywords: cached(processor(), *arguments, **keywords)
    )


@cache
def host() -> Processor:
    """This machine, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES say otherwise, as to Numba."""
    system = "linux" if sys.platform == "android" else sys.platform
    machine = _machine()
    if sys.maxsize < 2**32:
        raise UnsupportedPlatformError("CpuAcc needs a 64-bit Python")
    if (system, family := _FAMILIES.get(machine, "")) not in _TRIPLES:
        raise UnsupportedPlatformError(f"CpuAcc has no code for {system} on {machine}")
    tuning, identity = os.environ.get("NUMBA_CPU_NAME") or "host", _identity()
    if (flags := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        signs = {flag[1:]: flag[0] for flag in flags.replace(",", " ").split()}
        found = {name for name, sign in signs.items() if sign == "+"}
    elif tuning.lower() == "generic":
        found, tuning = set(), "generic"
    else:
        found = _x86_features(identity) if family == "x86" else _arm_features(system)
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        found = {name for name in found if not name.startswith("avx")}
    best = Processor(system, family, frozenset(found)).instruction_set
    extras = {x for table in (_EXTRAS, PRODUCT_EXTRAS) for x in table.get(best.name, ())}
    features = best.features | (found & extras)
    if not (features >= AMX | {"avx512bf16"} and system == "linux" and _may_use_amx()):
        features -= AMX
    return Processor(system, family, features, "AuthenticAMD" in identity, tuning)


def _machine() -> str:
    """That of this Python, which may be emulated."""
    if sys.platform == "win32":
        return sysconfig.get_platform().removeprefix("win-")
    return os.uname().machine


def _identity() -> str:
    """Text that names the processor's maker, and on Windows its family and model."""
    if sys.platform == "win32":
        return os.environ.get("PROCESSOR_IDENTIFIER", "")
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open("rb", buffering=0) as file:
        return file.read(64).decode(errors="replace")  # To read it all would visit every core.
    return ""


def _x86_features(identity: str) -> set[str]:
    """NumPy has asked the processor and the system already, for all but the newest."""
    found = {name for name, theirs in _X86_FEATURES.items() if __cpu_features__[theirs]}
    if sys.platform == "win32":
        return found | {"avxvnni"} if _has_avx_vnni(identity) else found
    # As <sys/platform/x86.h> of glibc 2.33 does it. /proc/cpuinfo would be wrong under Valgrind.
    if not (leaf := getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf", None)):
        return found
    leaf.restype, usable = ctypes.POINTER(ctypes.c_uint32), 4  # It follows what the processor has.
    places = _GLIBC_FEATURES.items()
    return found | {
        x for x, (at, register, bit) in places if leaf(at)[usable + register] >> bit & 1
    }


def _has_avx_vnni(identity: str) -> bool:
    """Windows does not say. Intel's processors have had it since Alder Lake."""
    if not (numbers := re.match(r"Intel64 Family (\d+) Model (\d+)", identity)):
        return False
    family, model = map(int, numbers.groups())
    return family > 15 or (family == 6 and (model in (0x97, 0x9A) or model >= 0xAA))


def _may_use_amx() -> bool:
    """Ask Linux, for all threads and forks. It refuses if a signal stack is too small for them."""
    arch_prctl, request_permission, tile_data = map(ctypes.c_long, (158, 0x1023, 18))
    return bool(ctypes.CDLL(None).syscall(arch_prctl, request_permission, tile_data) == 0)


def _arm_features(system: str) -> set[str]:
    """What the operating system says that every core has."""
    if system == "darwin":
        return {x for x, (_, _, name) in ARM_FEATURES.items() if any(sysctl(name))}
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.argtypes, getauxval.restype = [ctypes.c_ulong], ctypes.c_ulong
    return {x for x, (word, bit, _) in ARM_FEATURES.items() if getauxval(word) >> bit & 1}


def sysctl(name: str) -> bytes:
    """A short value that macOS knows by name, or nothing."""
    value = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(value))
    ask = ctypes.CDLL(None).sysctlbyname
    failed = ask(name.encode(), value, ctypes.pointer(size), None, ctypes.c_size_t(0))
    return b"" if failed else value.raw[: size.value]
