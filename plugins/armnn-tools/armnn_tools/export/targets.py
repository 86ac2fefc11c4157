"""The names that `--target` takes."""

from dataclasses import replace

from armnn_core import InvalidArgumentException
from armnn_neon.runtime.target import AMX, INSTRUCTION_SETS, Processor, host

# For each instruction set, the cores that have it. LLVM knows them by the same names.
_CORES = {
    "neon": "cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73",
    "neon-dot": "cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-a78ae cortex-x1 "
    "neoverse-n1 apple-m1",
    "neon-i8mm": "cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 cortex-x2 cortex-x3 "
    "cortex-x4 neoverse-n2 neoverse-v1 neoverse-v2 apple-m2",
    "portable": "x86-64 silvermont goldmont tremont",
    "avx2": "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3",
    "avx2-vnni": "alderlake raptorlake meteorlake gracemont",
    "avx512": "x86-64-v4 skylake-avx512",
    "avx512-vnni": "cascadelake icelake-server tigerlake sapphirerapids znver4 znver5",
}
_ARCHITECTURES = {"aarch64": "neon", "arm64": "neon", "x86_64": "portable"}


def processor_named(name: str) -> Processor:
    """This machine's processor, any with an instruction set, or a core. It runs Linux."""
    if (name := name.lower()) == "host":
        # AMX needs a permission that changes the whole process, which is not a library's to ask.
        return replace(host(), system="linux", features=host().features - AMX)
    for chosen in INSTRUCTION_SETS:
        machine = "aarch64" if chosen.family == "arm" else "x86_64"
        processor = Processor.of("linux", machine, chosen.name)
        if _ARCHITECTURES.get(name, name) == chosen.name:
            return processor
        if name in _CORES[chosen.name].split():
            tuning = "generic" if name.startswith("x86-64") else name
            return replace(processor, tuning=tuning, is_amd=name.startswith("znver"))
    raise InvalidArgumentException(
        f'there is no target "{name}"; give host, an instruction set ({", ".join(_CORES)}) or a '
        f"core ({', '.join(' '.join(_CORES.values()).split())})"
    )
