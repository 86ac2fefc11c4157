"""Plans as plain data: another process restores and runs them without the compiler."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import armnn_core as armnn
from armnn_cl.runtime import driver
from armnn_cl.runtime.workload import DeviceWorkload
from armnn_core import layers
from armnn_core.backend import BackendOptions, Subgraph
from tests.cl.runtimes import runtime_as
from tests.cl.test_open_sizes import IMAGE, image_network, normal
from tests.cl.test_workload import stack
from tests.support.models import model_path
from tests.support.open_sizes import load_open

RUN = """
import hashlib, sys
import numpy as np
import armnn_core as armnn

model = armnn.load(sys.argv[1], backends=["GpuAcc"], state="auto")
for tokens, length in ([5, 6, 7], 3), ([8], 4):
    mask = np.ones((1, length), np.int64)
    logits = model.run({"input_ids": np.array([tokens]), "attention_mask": mask})["logits"]
    print(hashlib.sha256(logits).hexdigest())
print(any(".compiler" in name or "armnn_core.layers" in name for name in sys.modules))
"""


@pytest.fixture
def backend():
    return runtime_as("native").device_spec.get_backend("GpuAcc")


def subgraph_of(network):
    ends = (tuple(tensors.values()) for tensors in (network.inputs, network.outputs))
    return Subgraph(tuple(network.layers), *ends)


def test_a_second_process_gets_the_same_bits_without_a_compiler(backend, tmp_path):
    command = [sys.executable, "-c", RUN, model_path("today/tiny_llama/genai_fp32/model.onnx")]
    environment = os.environ | {"ARMNN_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output(command, env=environment, text=True).split() for _ in range(2)
    )
    assert first[:2] == second[:2]
    assert [first[2], second[2]] == ["True", "False"]


def test_a_plan_with_open_sizes_names_nothing_of_the_compiler(monkeypatch):
    workloads, resize = [], DeviceWorkload.resize
    monkeypatch.setattr(DeviceWorkload, "resize", lambda *x: workloads.append(x[0]) or resize(*x))
    model = load_open("GpuAcc", image_network, IMAGE)
    model.run(normal(1, 4, 4, 3))
    pickled = pickle.dumps(workloads[0].save())
    assert b"armnn_cl.runtime.size_functions" in pickled
    assert b"armnn_cl.compiler" not in pickled


def test_a_restored_workload_profiles_and_saves_again(backend):
    subgraph, x = subgraph_of(stack()), normal(3, 64)
    workloads = [backend.compile(subgraph, BackendOptions())]
    for _ in range(2):
        saved = pickle.loads(pickle.dumps(workloads[-1].save()))
        workloads.append(backend.restore(subgraph, saved, BackendOptions()))
    outputs = np.zeros((3, 3, 64), np.float32)
    for workload, y in zip(workloads, outputs):
        _, *steps, _ = workload.profile([x], [y])
        assert [step.layers for step in steps] == [(layer,) for layer in subgraph.layers]
    assert outputs[0].any()
    assert (outputs == outputs[0]).all()


def test_restored_plans_share_the_weights_that_they_find_in_one_place(backend):
    saved = backend.compile(subgraph_of(stack()), BackendOptions()).save()
    first, second = (saved.loaded(backend.context.device) for _ in range(2))
    assert first.weights == second.weights != ()


def test_a_restored_workload_names_a_bad_index(backend):
    net = armnn.Network()
    net.output("y", net.add(layers.Gather(axis=0), normal(5), net.input("i", (1,), np.int32)))
    saved = pickle.dumps(backend.compile(subgraph_of(net), BackendOptions()).save())
    workload = backend.restore(None, pickle.loads(saved), BackendOptions())
    with pytest.raises(armnn.InvalidArgumentException, match=r"an axis of size 5\b"):
        workload.run([np.int32([5])], [np.zeros(1, np.float32)])


def test_binaries_need_no_compiler_and_another_driver_gets_none(backend, monkeypatch):
    subgraph, programs = subgraph_of(stack()), backend.context.device.programs
    saved = backend.compile(subgraph, BackendOptions()).save()
    saved = replace(saved, programs=tuple(programs.get(x).binaries[0] for x in saved.programs))
    monkeypatch.setattr(driver, "create_program", None)
    backend.restore(None, saved, BackendOptions()).run(
        [normal(3, 64)], [y := np.zeros((3, 64), "f4")]
    )
    assert y.any()
    for change in {"identity": "another driver"}, {"programs": (b"what another wrote" * 9,)}:
        assert backend.restore(None, replace(saved, **change), BackendOptions()) is None
