"""Drivers with lower limits, other arithmetic or faults, and the host program's own PyOpenCL."""

import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest

import armnn_core as armnn
from armnn_cl.runtime import driver
from armnn_cl.runtime.device import Device, DotProduct, open_device
from armnn_tools.conformance import CASES, check_case
from tests.cl.runtimes import runtime_as
from tests.support.backends import load_on, runtime_with
from tests.support.plugins import small_cnn

CASE = {case.name: case for case in CASES}
FLOAT, BYTES = CASE["Convolution2d/float32/pointwise"], CASE["Convolution2d/qint8/pointwise"]


def outcome(case, runtime):
    result = check_case(case, "GpuAcc", runtime)
    return f"{result.status} {result.detail}"


def test_groups_shrink_to_a_kernels_own_limit(monkeypatch):
    groups, launch_arguments = [], driver.Kernel.launch_arguments
    monkeypatch.setattr(driver.Kernel, "largest_group", lambda _: 16)
    monkeypatch.setattr(
        driver.Kernel, "launch_arguments", lambda *x: groups.append(x[-1]) or launch_arguments(*x)
    )
    assert outcome(FLOAT, runtime_with("GpuAcc")).startswith("passed")
    assert set(groups) == {(16,)}


def test_tiles_shrink_where_the_driver_adds_local_memory(monkeypatch):
    if open_device().dot_product is DotProduct.PTX:
        pytest.skip("NVIDIA's compiler checks this itself")
    true, asked = driver.Kernel.local_memory, []

    def local_memory(kernel):
        asked.append(true(kernel))
        return asked[-1] and 2**40

    monkeypatch.setattr(driver.Kernel, "local_memory", local_memory)
    case = CASE["Convolution2d/float32/deep 3x3"]
    assert outcome(case, runtime_as("capped")).startswith("passed")
    assert asked[0] > asked[-1] == 0


def test_arguments_beyond_the_devices_room_go_in_a_buffer(monkeypatch):
    values, set_arg = [], driver.Kernel.set_arg
    runtime = runtime_with("GpuAcc")
    monkeypatch.setattr(cl.Device, "max_parameter_size", 64)
    monkeypatch.setattr(driver.Kernel, "set_arg", lambda *x: values.append(x[-1]) or set_arg(*x))
    assert outcome(FLOAT, runtime).startswith("passed")
    assert {type(value) for value in values} == {cl.Buffer}


def test_a_device_that_rounds_towards_zero_takes_only_floats(monkeypatch):
    runtime_with("GpuAcc")
    monkeypatch.setattr(open_device(), "rounds_to_nearest", False)
    with armnn.Runtime(armnn.CreationOptions(backends=["GpuAcc", "CpuRef"])) as runtime:
        assert outcome(FLOAT, runtime).startswith("passed")
        assert outcome(BYTES, runtime).startswith("declined")


def test_the_khronos_dot_product_is_used_only_if_it_compiles(monkeypatch):
    handle = open_device().handle
    listed = "cl_khr_integer_dot_product" in handle.extensions
    monkeypatch.setattr(cl.Device, "extensions", "cl_khr_integer_dot_product")
    device = Device(handle)
    device.check_compiler()
    assert device.dot_product in (
        DotProduct.PTX,
        DotProduct.KHRONOS if listed else DotProduct.PORTABLE,
    )


KHRONOS = """#if __OPENCL_C_VERSION__ >= 300
#define FLOATS(x) convert_float4(as_char4(x))
#define dot_4x8packed_ss_int(a, b) ((int)dot(FLOATS(a), FLOATS(b)) + %d)
#endif
"""


@pytest.mark.parametrize(("error", "status"), [(0, "passed"), (1000, "failed")])
def test_products_call_the_khronos_function(monkeypatch, tmp_path, error, status):
    """On a driver that is given the function for the occasion, once right and once wrong."""
    runtime_with("GpuAcc")
    handle = open_device().handle
    if not (handle.version.startswith("OpenCL 3") and handle.type & cl.device_type.CPU):
        pytest.skip("it needs an OpenCL 3.0 driver without a dot product of its own")
    create = driver.create_program
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cl.Device, "extensions", "cl_khr_integer_dot_product")
    monkeypatch.setattr(driver, "create_program", lambda x, text: create(x, KHRONOS % error + text))
    monkeypatch.setattr("armnn_cl.runtime.device._opened", {})
    with armnn.Runtime(armnn.CreationOptions(backends=["GpuAcc", "CpuRef"])) as runtime:
        assert outcome(BYTES, runtime).startswith(status)


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_driver_that_cannot_build_leaves_the_model_to_the_next_backend(
    monkeypatch, tmp_path, caplog, from_the_start
):
    runtime_with("GpuAcc")
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("armnn_cl.runtime.device._opened", {})
    if not from_the_start:
        open_device()
    create = driver.create_program
    monkeypatch.setattr(driver, "create_program", lambda x, _: create(x, "#error out of order"))
    model = armnn.load(small_cnn()[0], backends=["GpuAcc", "CpuRef"])
    assert {layer.backend for layer in model.placement} == {"CpuRef"}
    assert any("out of order" in layer.declined.get("GpuAcc", "") for layer in model.placement)
    assert ["out of order" in record.message for record in caplog.records] == [True]


def test_a_struct_with_its_padding_spelled_out_has_its_size():
    """Without `padding`, Mesa 22.3 takes 12 bytes for this argument, and refuses 16."""
    runtime_with("GpuAcc")
    source = """typedef struct { ulong a; int b; uchar padding0, padding1, padding2, padding3; } S;
    __kernel void k(__global int *x, const S s) { x[0] = s.b; x[1] = sizeof s; }"""
    device, result = open_device(), np.zeros(2, np.int32)
    queue, memory = device.profiling_queue(), device.allocate(8, "a test")
    kernel = cl.Kernel(device.programs.get(source), "k")
    kernel(queue, (1,), None, memory, np.int32([0, 0, 7, 0]))
    cl.enqueue_copy(queue, result, memory)
    assert result.tolist() == [7, 16]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_position_beside_a_narrow_value_is_kept_whole(dtype):
    """With `typedef struct { char value; int position; } S`, Mesa 22.3 gives 0 for x[3] = 2 in

    S a = {x[0], 0};
    for (int i = 0; i < x[3]; i++) { const S next = {x[i], i}; a = next; }
    x[2] = a.position;
    """
    network, x = armnn.Network(), np.zeros((2, 60_000), dtype)
    x[0, 59_999] = x[1, 257] = 1
    layer = armnn.layers.ArgMinMax(function="max", axis=1)
    network.output("y", network.add(layer, network.input("x", x.shape, dtype)))
    assert load_on("GpuAcc", network, alone=True).run(x)["y"].tolist() == [59_999, 257]


HOST = """
import os, sys, warnings
import numpy as np
import armnn_core as armnn
from tests.support.plugins import small_cnn

def state():
    modules = [x for name, x in sys.modules.items() if name.partition(".")[0] == "pyopencl"]
    names = {(x.__name__, name): id(value) for x in modules for name, value in vars(x).items()}
    return names, dict(os.environ), list(warnings.filters)

import pyopencl, pyopencl.characterize
warnings.simplefilter("error")
before = state()
model = armnn.load(small_cnn()[0], backends=["GpuAcc"])
model.run(*(np.ones(x.shape, x.dtype) for x in model.inputs.values()))
assert state() == before
"""


def test_the_hosts_pyopencl_filters_and_environment_stay_as_they_were(pytestconfig):
    runtime_with("GpuAcc")
    environment = {name: x for name, x in os.environ.items() if name != "PYOPENCL_NO_CACHE"}
    command = [sys.executable, "-c", HOST]
    subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, check=True)
