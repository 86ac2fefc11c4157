"""Which processor CpuAcc compiles for."""

import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from llvmlite import binding

from armnn_neon.runtime import target

# The best set for the flags of /proc/cpuinfo, which CpuAcc does not read itself.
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
        processor = detected()
        monkeypatch.setattr(target, "processor", lambda: processor)
        return processor, target.instruction_set.__wrapped__().name

    detected = target.processor.__wrapped__
    return look


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc/cpuinfo")
def test_with_no_setting_the_best_set_is_used(detect):
    line = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    assert detect()[1] == next(name for name, x in SETS.items() if x <= set(line[1].split()))


@pytest.fixture
def host(monkeypatch):
    def pretend(triple, name, features):
        monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
        monkeypatch.setattr(binding, "get_host_cpu_name", lambda: name)
        monkeypatch.setattr(binding, "get_host_cpu_features", features)

    return pretend


@pytest.mark.parametrize(
    ("settings", "name", "flags", "chosen"),
    [
        ({}, "generic", "-sse4a,+64bit,+avx2,+fma", "avx2"),
        ({"NUMBA_CPU_NAME": "generic"}, "generic", "+64bit", "portable"),
        ({"NUMBA_CPU_NAME": "znver3"}, "znver3", "-sse4a,+64bit,+avx2,+fma", "avx2"),
        ({"NUMBA_CPU_FEATURES": "+sse2,-avx"}, "generic", "-avx,+64bit,+sse2", "portable"),
    ],
)
def test_an_unknown_x86_keeps_its_features_unless_numbas_settings_differ(
    detect, host, settings, name, flags, chosen
):
    host("x86_64-unknown-linux-gnu", "generic", lambda: {"avx2": 1, "fma": 1, "sse4a": 0})
    processor, instruction_set = detect(**settings)
    assert (processor.name, processor.flags, instruction_set) == (name, flags, chosen)


@pytest.mark.parametrize(
    ("known", "chosen"),
    [
        ({}, "neon"),
        ({"DotProd": 1, "I8MM": 0}, "neon-dot"),
        ({"DotProd": 1, "I8MM": 1}, "neon-i8mm"),
    ],
)
def test_macos_is_asked_through_sysctl(detect, host, monkeypatch, known, chosen):
    def no_features():
        raise RuntimeError("failed to get host cpu features.")

    def sysctlbyname(name, value, size, new_value, new_size):
        feature = name.decode().removeprefix("hw.optional.arm.FEAT_")
        value[0] = known.get(feature, 0)
        return 0 if feature in known and size[0] == 4 else -1

    host("arm64-apple-darwin23.0.0", "apple-m1", no_features)
    monkeypatch.setattr(target, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert detect()[1] == chosen
