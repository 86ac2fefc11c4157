"""Choosing a device, its options, its limits and its caches."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import armnn_cl
import armnn_core as armnn
from armnn_cl.compiler.launch import Divisor
from armnn_cl.compiler.traits import traits_of
from armnn_cl.options import Options
from armnn_cl.runtime import device as devices
from armnn_cl.runtime import driver
from armnn_cl.runtime.programs import Programs
from armnn_core.store.folder import DiskCache

SOURCE = "__kernel void answer(__global int *x) { x[0] = 42; }"


def python(code, **environment):
    command = [sys.executable, "-c", code]
    environment = os.environ | environment
    return subprocess.check_output(command, env=environment, text=True, timeout=120)


def test_the_plugin_module_does_not_import_pyopencl():
    assert python("import sys, armnn_cl; print('pyopencl' in sys.modules)") == "False\n"


def test_without_a_driver_the_report_says_what_to_install(tmp_path):
    code = """
import sys, armnn_core as armnn
runtime = armnn.Runtime(armnn.CreationOptions(backends=["GpuAcc", "CpuRef"]))
print([(x.available, x.reason) for x in runtime.backend_reports if x.id == "GpuAcc"])
assert "pyopencl" not in sys.modules
"""
    report = python(code, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert report.startswith("[(False")
    assert "pocl-opencl-icd" in report


def test_the_environment_shows_a_new_driver_and_a_choice_of_device(monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    seen = [armnn_cl.GetEnvironment(), armnn_cl.GetEnvironment()]
    (tmp_path / "acme.icd").write_text("libacme.so")
    seen.append(armnn_cl.GetEnvironment())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert len({*seen, armnn_cl.GetEnvironment()}) == 3


class FakeHandle(SimpleNamespace):
    __hash__ = object.__hash__


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Three listed devices. Those whose names are added to the result cannot compile."""
    broken = set()

    def handle(platform, name, kind, unified):
        platform = SimpleNamespace(name=platform)
        return FakeHandle(
            platform=platform,
            name=name,
            type=kind,
            host_unified_memory=unified,
            profile="FULL_PROFILE",
            extensions="",
            single_fp_config=-1,
        )

    class FakeDevice:
        def __init__(self, handle):
            self.name = handle.name

        def check_compiler(self):
            if self.name in broken:
                raise cl.RuntimeError("clBuildProgram failed")

    listed = {
        (0, 0): handle("Portable Computing Language", "cpu-haswell", cl.device_type.CPU, True),
        (1, 0): handle("Acme OpenCL", "Acme Small", cl.device_type.GPU, True),
        (1, 1): handle("Acme OpenCL", "Acme Large", cl.device_type.GPU, False),
    }
    monkeypatch.setattr(devices, "_listed_devices", lambda: listed)
    monkeypatch.setattr(devices, "_opened", {})
    monkeypatch.setattr(devices, "Device", FakeDevice)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    return broken


@pytest.mark.parametrize(
    ("wanted", "name"),
    [
        (None, "Acme Large"),
        ("0", "cpu-haswell"),
        ("1:0", "Acme Small"),
        ("portable", "cpu-haswell"),
        ("SMALL", "Acme Small"),
        ("acme:small", "Acme Small"),
    ],
)
def test_choice(machine, wanted, name):
    assert devices.open_device(wanted).name == name


def test_the_option_overrides_the_variable(machine, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "0:0")
    assert devices.open_device().name == "cpu-haswell"
    assert devices.open_device("large").name == "Acme Large"


def test_a_choice_that_matches_nothing_lists_the_devices(machine):
    with pytest.raises(armnn.ClRuntimeUnavailableException, match=r'"1:1" \(Acme Large\)'):
        devices.open_device("mali")


def test_a_device_that_cannot_compile_is_passed_over(machine):
    machine.update({"Acme Large", "Acme Small"})
    assert devices.open_device().name == "cpu-haswell"
    with pytest.raises(armnn.ClRuntimeUnavailableException, match="Acme Small: clBuildProgram"):
        devices.open_device("acme")


@pytest.mark.parametrize(
    ("lack", "reason"),
    [({"profile": "EMBEDDED_PROFILE"}, "64-bit integers"), ({"single_fp_config": 4}, "no NaN")],
)
def test_a_device_without_the_arithmetic_is_passed_over(machine, lack, reason):
    vars(devices._listed_devices()[1, 1]).update(lack)
    assert devices.open_device().name == "Acme Small"
    with pytest.raises(armnn.ClRuntimeUnavailableException, match=f"Acme Large: .*{reason}"):
        devices.open_device("large")


@pytest.mark.parametrize(
    "settings",
    [
        {"tuned": True},
        {"tune": "yes"},
        {"winograd": 0},
        {"device": 0},
        {"max_work_group_size": 0},
        {"max_local_memory": 1.5},
    ],
)
def test_bad_options_are_named(settings):
    with pytest.raises(armnn.InvalidArgumentException, match=next(iter(settings))):
        armnn.Runtime(armnn.CreationOptions(backend_options={"GpuAcc": settings}))


def test_options_lower_the_limits_and_never_raise_them():
    device = devices.open_device()
    traits = traits_of(device, Options(max_work_group_size=48, max_local_memory=2**40))
    assert (traits.max_work_group_size, traits.group_size) == (48, 32)
    assert traits.local_memory == device.handle.local_mem_size


def test_too_large_an_allocation_is_a_clear_error():
    device = devices.open_device()
    with pytest.raises(
        armnn.RuntimeException, match="out of device memory while allocating a test"
    ):
        device.allocate(device.handle.max_mem_alloc_size + 1, "a test")


@given(st.integers(0, 2**31 - 1), st.integers(1, 2**31 - 1))
@example(2**31 - 1, 1)
@example(2**31 - 1, 7)
@example(2**31 - 2, 2**31 - 1)
def test_division_by_multiplying(number, divisor):
    _, magic, shift = Divisor(divisor).record().numbers
    assert ((number * magic >> 32) + number) % 2**32 >> shift == number // divisor


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    return DiskCache("gpuacc/programs", "a device")


def test_programs_come_from_binaries_and_survive_stale_ones(cache, monkeypatch):
    device = devices.open_device()
    from_source, create_program = [], driver.create_program
    keys, put = [], cache.put

    def spy(context, source):
        from_source.append(source)
        return create_program(context, source)

    def answer():
        kernel = cl.Kernel(Programs(device.context, cache).get(SOURCE), "answer")
        queue, memory, result = (
            device.profiling_queue(),
            device.allocate(4, "a test"),
            np.zeros(1, "i4"),
        )
        kernel(queue, (1,), None, memory)
        cl.enqueue_copy(queue, result, memory)
        return result[0]

    monkeypatch.setattr(driver, "create_program", spy)
    monkeypatch.setattr(cache, "put", lambda key, content: keys.append(key) or put(key, content))
    assert [answer(), answer()] == [42, 42]
    assert len(from_source) == 1
    put(keys[0], b"what another driver wrote" * 10)
    assert answer() == 42
    assert len(from_source) == 2
