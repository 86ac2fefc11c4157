"""Which processor CpuAcc compiles for."""

import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding

import armnn_core as armnn
from armnn_core.backend import BackendFault
from armnn_neon.backend import CpuAccBackend
from armnn_neon.runtime import target

# The best set for the flags of /proc/cpuinfo, which CpuAcc does not use itself.
AVX512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
SETS = {
    "avx512-vnni": AVX512 | {"avx512_vnni"},
    "avx512": AVX512,
    "avx2-vnni": {"avx2", "fma", "avx_vnni"},
    "avx2": {"avx2", "fma"},
    "neon-i8mm": {"asimddp", "i8mm"},
    "neon-dot": {"asimddp"},
    "neon": {"asimd"},
    "portable": set(),
}


@pytest.fixture
def detect(monkeypatch):
    """Looks at the processor anew with only the given settings, and leaves the caches alone."""

    def look(**settings):
        for name in [name for name in os.environ if name.startswith("NUMBA_")]:
            monkeypatch.delenv(name)
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        processor = target.host.__wrapped__()
        return processor, processor.instruction_set.name

    return look


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc/cpuinfo")
def test_with_no_setting_the_best_set_is_used(detect):
    line = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    assert detect()[1] == next(name for name, x in SETS.items() if x <= set(line[1].split()))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc/cpuinfo")
def test_only_a_processor_with_half_precision_arithmetic_sums_in_float16():
    """In float16, 2048 + 1 is 2048."""
    network = armnn.Network()
    x, weights = network.input("x", (1, 3)), np.ones((64, 3), np.float32)
    network.output("y", network.add(armnn.layers.FullyConnected(), x, weights))
    with armnn.load(network, backends=["CpuAcc"], precision="fp16") as model:
        sums = model.run(np.float32([[2048, 1, 1]]))["y"]
    assert (sums == (2048 if "asimdhp" in Path("/proc/cpuinfo").read_text() else 2050)).all()


@pytest.mark.skipif(sys.platform == "win32" or target.host().family != "x86", reason="Linux on x86")
def test_the_features_of_x86_are_those_that_llvm_finds():
    theirs = {name for name, has in binding.get_host_cpu_features().items() if has}
    assert target._x86_features("") == theirs & {*target._X86_FEATURES, *target._GLIBC_FEATURES}


@pytest.fixture
def host(monkeypatch):
    def pretend(system, machine, *, bits=64, has=(), identity="", **c_library):
        known = {name: name in has for name in target._X86_FEATURES.values()}
        monkeypatch.setattr(target, "__cpu_features__", known)
        monkeypatch.setattr(target, "sys", SimpleNamespace(platform=system, maxsize=2**bits // 2))
        monkeypatch.setattr(target, "_machine", lambda: machine)
        monkeypatch.setattr(target, "_identity", lambda: identity)
        monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(**c_library))

    return pretend


HASWELL = ("SSE42", "AVX2", "FMA3", "F16C")


@pytest.mark.parametrize(
    ("settings", "flags", "chosen"),
    [
        ({}, "+avx2,+f16c,+fma", "avx2"),
        ({"NUMBA_CPU_NAME": "generic"}, "", "portable"),
        ({"NUMBA_CPU_NAME": "znver3"}, "+avx2,+f16c,+fma", "avx2"),
        ({"NUMBA_CPU_FEATURES": "+sse2,-avx"}, "", "portable"),
        ({"NUMBA_ENABLE_AVX": "0"}, "+sse4.2", "portable"),
    ],
)
def test_an_x86_keeps_its_features_unless_numbas_settings_differ(
    detect, host, settings, flags, chosen
):
    host("linux", "x86_64", has=HASWELL)
    processor, instruction_set = detect(**settings)
    assert (processor.flags, instruction_set) == (flags, chosen)


@pytest.mark.parametrize(
    ("identity", "name"),
    [
        ("Intel64 Family 6 Model 158 Stepping 10, GenuineIntel", "x86-64 (avx2)"),
        ("Intel64 Family 6 Model 154 Stepping 3, GenuineIntel", "x86-64 (avx2-vnni)"),
        ("Intel64 Family 6 Model 186 Stepping 2, GenuineIntel", "x86-64 (avx2-vnni)"),
        ("AMD64 Family 25 Model 33 Stepping 0, AuthenticAMD", "AMD x86-64 (avx2)"),
    ],
    ids=["Coffee Lake", "Alder Lake", "Raptor Lake", "Zen 3"],
)
def test_windows_tells_avx_vnni_by_the_model(detect, host, identity, name):
    host("win32", "amd64", has=HASWELL, identity=identity)
    assert detect()[0].name == name


@pytest.mark.parametrize(
    ("system", "answer", "expected"),
    [("linux", 0, True), ("linux", -1, False), ("darwin", 0, False)],
)
def test_amx_needs_the_permission_of_linux(detect, host, system, answer, expected):
    host(system, "x86_64", syscall=lambda *_: answer)
    features = {*target.INSTRUCTION_SETS[0].features, *target.AMX, "avx512bf16"}
    processor, _ = detect(NUMBA_CPU_FEATURES=",".join(f"+{name}" for name in features))
    assert processor.features == (features if expected else features - target.AMX)


@pytest.mark.parametrize("system", ["linux", "android"])
def test_linux_and_android_are_asked_through_the_auxiliary_vector(detect, host, system):
    host(system, "aarch64", getauxval=lambda entry: {16: 1 << 20}.get(entry, 0))
    processor, chosen = detect()
    assert (processor.system, chosen) == ("linux", "neon-dot")


@pytest.mark.parametrize(
    ("known", "chosen"),
    [
        ({}, "neon"),
        ({"DotProd": 1, "I8MM": 0}, "neon-dot"),
        ({"DotProd": 1, "I8MM": 1}, "neon-i8mm"),
    ],
)
def test_macos_is_asked_through_sysctl(detect, host, known, chosen):
    def sysctlbyname(name, value, size, new_value, new_size):
        feature = name.decode().removeprefix("hw.optional.arm.FEAT_")
        value.raw, size[0] = known.get(feature, 0).to_bytes(4, "little"), 4
        return 0 if feature in known else -1

    host("darwin", "arm64", sysctlbyname=sysctlbyname)
    assert detect()[1] == chosen


@pytest.mark.parametrize(
    ("machine", "bits", "reason"),
    [("aarch64", 32, "needs a 64-bit Python"), ("riscv64", 64, "no code for linux on riscv64")],
)
def test_other_platforms_are_declined(host, monkeypatch, machine, bits, reason):
    host("linux", machine, bits=bits)
    monkeypatch.setattr(target, "host", target.host.__wrapped__)
    with pytest.raises(BackendFault, match=reason):
        CpuAccBackend().create_backend_context(None)
