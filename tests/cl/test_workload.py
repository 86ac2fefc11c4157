"""Whole GpuAcc workloads: memory, transfers, profiles, threads and forks."""

import linecache
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import armnn_core as armnn
from armnn_cl.compiler.lowering import plan_of
from armnn_cl.compiler.traits import traits_of
from armnn_cl.options import Options
from armnn_cl.runtime import launcher
from armnn_cl.runtime.device import open_device
from armnn_cl.runtime.workload import DeviceWorkload
from armnn_core import layers
from armnn_core.backend import Subgraph
from tests.support.backends import load_on
from tests.support.plugins import small_cnn

WEIGHTS = np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8
WEIGHTS.flags.writeable = False
CONSTANT = armnn.Tensor("weights", armnn.TensorInfo(WEIGHTS.shape), WEIGHTS)


def stack(rows=3, depth=2):
    network = armnn.Network()
    x = network.input("x", (rows, 64))
    for _ in range(depth):
        x = network.add(layers.FullyConnected(), x, CONSTANT)
    network.output("y", x)
    return network


def compile_directly(network):
    device = open_device()
    ends = (tuple(tensors.values()) for tensors in (network.inputs, network.outputs))
    subgraph = Subgraph(tuple(network.layers), *ends)
    loaded = plan_of(subgraph, device, traits_of(device, Options()))
    return loaded, DeviceWorkload(loaded, subgraph)


def test_plans_for_different_shapes_share_their_weights():
    small, large = (compile_directly(stack(rows))[0] for rows in (3, 50))
    assert len({*small.weights, *large.weights}) == 1


def test_a_deep_network_reuses_its_arena(monkeypatch):
    device, sizes = open_device(), {}
    allocate = device.allocate
    monkeypatch.setattr(
        device, "allocate", lambda size, purpose: allocate(sizes.setdefault(purpose, size), purpose)
    )
    compile_directly(stack(rows=64, depth=20))
    assert sizes["the tensors of a run"] == 2 * 64 * 64 * 4


def test_a_profile_times_each_step_in_order():
    network = stack(depth=3)
    x, y = np.ones((2, 3, 64), np.float32)
    upload, *timings, download = compile_directly(network)[1].profile([x], [y])
    assert [x.layers[0].name for x in (upload, download)] == ["upload", "download"]
    assert upload.duration <= download.start
    np.testing.assert_allclose(y, x @ WEIGHTS.T @ WEIGHTS.T @ WEIGHTS.T, atol=1e-5)
    assert [timing.layers for timing in timings] == [(layer,) for layer in network.layers]
    assert all(timing.duration > 0 for timing in timings)
    starts = [0, *(timing.start for timing in timings)]
    assert starts == sorted(starts)


def test_outputs_that_are_views_of_inputs_and_of_each_other():
    network = armnn.Network()
    flat = network.add(layers.Reshape((6,)), network.input("x", (2, 3)))
    network.output("flat", flat)
    network.output("tall", network.add(layers.Reshape((6, 1)), flat))
    x, outputs = np.arange(6, dtype=np.float32), np.zeros((2, 6), np.float32)
    compile_directly(network)[1].run([x], list(outputs))
    np.testing.assert_array_equal(outputs, [x, x])


def test_threads_load_and_run_their_own_models():
    def work(rows):
        x = np.full((rows, 64), rows, np.float32)
        with load_on("GpuAcc", stack(rows), alone=True) as model:
            for _ in range(10):
                np.testing.assert_allclose(model.run(x)["y"], x @ WEIGHTS.T @ WEIGHTS.T, atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(3, 11)))


def test_exhausted_memory_is_a_clear_error_and_passes(monkeypatch):
    class Exhausted(cl.MemoryError):
        code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE

    def refuse(*arguments):
        raise Exhausted("clEnqueueFillBuffer failed")

    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_fill_buffer", refuse)
        with pytest.raises(armnn.ArmnnException, match="ran out of device memory"):
            load_on("GpuAcc", stack(), alone=True)
    assert load_on("GpuAcc", stack(), alone=True).run(np.ones((3, 64), "f4"))["y"].any()


ONE_RUN = """
import os, sys, numpy as np, armnn_core as armnn
network = armnn.Network()
x = network.input("x", (3, 4))
network.output("y", network.add(armnn.layers.FullyConnected(), x, np.ones((4, 4), "f4")))
model = armnn.load(network, backends=["GpuAcc"])
ones = np.ones((3, 4), "f4")
model.run(ones)
"""
FORK = """
if os.fork() == 0:
    for attempt in lambda: model.run(ones), lambda: armnn.load(network, backends=["GpuAcc"]):
        try:
            attempt()
        except armnn.ArmnnException as error:
            print("spawn" in str(error))
    model.close()
    sys.exit(0)
print(os.wait()[1], model.run(ones)["y"].sum())
"""


def test_a_forked_child_gets_an_error_and_the_parent_goes_on():
    printed = subprocess.check_output(
        [sys.executable, "-c", ONE_RUN + FORK], text=True, timeout=120
    )
    assert printed.split() == ["True", "True", "0", "48.0"]


def test_a_model_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "cache")
    environment = os.environ | {"XDG_CACHE_HOME": nowhere, "ARMNN_CACHE_DIR": nowhere}
    environment.pop("PYOPENCL_NO_CACHE", None)
    # PoCL does not start without a folder of its own.
    environment.setdefault("POCL_CACHE_DIR", str(tmp_path / "pocl"))
    command = [sys.executable, "-c", f"{ONE_RUN}print(model.run(ones)['y'].sum())"]
    assert subprocess.check_output(command, env=environment, text=True, timeout=120) == "48.0\n"


def test_loading_again_leaves_no_generated_source_behind():
    network, _ = small_cnn()
    load_on("GpuAcc", network).close()
    before = set(linecache.cache)
    load_on("GpuAcc", network).close()
    assert set(linecache.cache) == before


def test_an_interrupted_run_launches_no_more_and_the_next_one_is_whole(monkeypatch):
    workload, (x, y) = compile_directly(stack(depth=12))[1], np.ones((2, 3, 64), np.float32)
    launched, enqueue = [], launcher._enqueue

    def interrupting(*arguments):
        launched.append(arguments)
        if len(launched) == 3:
            workload.interrupt()
        return enqueue(*arguments)

    monkeypatch.setattr(launcher, "_enqueue", interrupting)
    with pytest.raises(armnn.RuntimeException, match="interrupted"):
        workload.run([x], [y])
    assert len(launched) == 3
    workload.interrupt()
    workload.run([x], [y])
    np.testing.assert_allclose(y, x @ np.linalg.matrix_power(WEIGHTS.T, 12), atol=1e-4)
