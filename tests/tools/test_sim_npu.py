"""The simulated NPU of examples/, sound and with faults that show only in fused layers."""

import dataclasses
import importlib
import os
import subprocess
import sys
import types

import numpy as np
import pytest

import armnn_core
from armnn_tools import conformance
from tests.support.models import ROOT, model_path

PROJECT = ROOT / "examples" / "armnn-sim-npu"
QUICK = "--backend-option", "SimNpu.compile_delay=0.0"
MOBILENET = "mobilenet_v2_224_int8.tflite"


@pytest.fixture
def compiler(monkeypatch, register):
    monkeypatch.syspath_prepend(PROJECT)
    register(importlib.import_module("armnn_sim_npu").BackendFactory(), version=(1, 1))
    return importlib.import_module("sim_npu_compiler")


def forgets_the_zero_point(command):
    return dataclasses.replace(command, bounds=(0, command.bounds[1]))


def is_one_level_high(command):
    output = dataclasses.replace(command.output, zero_point=command.output.zero_point + 1)
    return dataclasses.replace(command, output=output)


@pytest.fixture(params=[forgets_the_zero_point, is_one_level_high])
def faulty(request, compiler, monkeypatch):
    sound = compiler._Assembler.command

    def command(self, group):
        return request.param(sound(self, group)) if group[1:] else sound(self, group)

    monkeypatch.setattr(compiler._Assembler, "command", command)


def test_its_multiplier_follows_gemmlowp(compiler):
    half, quarter = map(compiler.Multiplier.of, (0.5, 0.25))
    assert half(np.array([-3, -1, 1, 3])).tolist() == [-1, 0, 1, 2]
    assert quarter(np.array([-6, -2, 1, 2, 6])).tolist() == [-2, -1, 1, 1, 2]


@pytest.mark.parametrize("min_work", [0, 50_000])
def test_check_passes_it(armnn, compiler, min_work):
    least = "--backend-option", f"SimNpu.min_work={min_work}"
    report = armnn("check", "SimNpu", "-k", "/qint8/", *QUICK, *least, "--json").json
    statuses = {case["name"]: case["status"] for case in report["cases"]}
    assert report["ok"], [x for x in report["cases"] if x["status"] == "failed"]
    assert statuses["FullyConnected/qint8/ties"] == ("declined" if min_work else "passed")
    assert statuses["DepthwiseConvolution/qint8/large, with relu6"] == "passed"
    assert "Softmax" in report["untested"] and "Convolution2d" not in report["untested"]
    assert report["left_out"] == len(conformance.CASES) - len(statuses)


def test_check_fails_a_fault_of_fusion(armnn, faulty):
    outcome = armnn("check", "SimNpu", "-k", "qint8/large", "-k", "Softmax/qint8", *QUICK)
    assert outcome.code == 1
    assert "FAILED Convolution2d/qint8/large, with relu: Convolution2d + Activation" in outcome.out
    assert "it took no case of them: LogSoftmax, Softmax" in outcome.out
    assert "no case has" in armnn("check", "SimNpu", "-k", "nonsense").error


def test_compare_passes_it(armnn, compiler):
    files = model_path(MOBILENET), model_path("inputs/cat.jpg")
    report = armnn("compare", *files, "-c", "SimNpu", *QUICK, "--json").json
    assert report["agree"], report["first_disagreement"]
    assert len(report["layers"]) >= 90
    [gap] = report["not_covered"]
    assert gap.startswith("layers that SimNpu does not take")


def test_compare_finds_a_fault_of_fusion(armnn, faulty):
    outcome = armnn("compare", model_path("mlperf_vww_int8.tflite"), "-c", "SimNpu", *QUICK)
    assert outcome.code == 1
    assert "disagree at layer 2 of" in outcome.out
    assert "together with Convolution2d" in outcome.out


def test_inspect_compiles_each_subgraph_once(armnn, compiler, monkeypatch):
    delays = []
    monkeypatch.setattr(compiler, "time", types.SimpleNamespace(sleep=delays.append))
    outcome = armnn("inspect", model_path(MOBILENET), "-c", "SimNpu,CpuRef", "--json")
    taken = [x["type"] for x in outcome.json["layers"] if x["backend"] == "SimNpu"]
    commands = sum(x not in ("Activation", "MemCopy") for x in taken)
    assert len(delays) > 1 and sum(delays) == pytest.approx(0.02 * commands)


def test_what_does_not_fit_or_pay_is_handed_back(compiler):
    options = {"SimNpu": {"compile_delay": 0.0, "memory": 40_000}}
    path, backends = model_path("mlperf_resnet8_int8.tflite"), ["SimNpu", "CpuRef"]
    with armnn_core.load(path, backends=backends, backend_options=options) as model:
        reasons = " ".join(x.declined.get("SimNpu", "") for x in model.placement)
        assert any(x.backend == "SimNpu" for x in model.placement)
    for reason in "of the 40000 bytes", "only clamps behind a product", "not worth starting":
        assert reason in reasons


ON_THE_DEVICE = """
import sys
import numpy as np
import armnn_core as armnn, armnn_sim_npu

if sys.argv[3] == "absent":
    sys.modules["sim_npu_compiler"] = None
armnn.BackendRegistry.instance().register("SimNpu", armnn_sim_npu.BackendFactory, version=(1, 1))
with armnn.load(sys.argv[1], backends=["SimNpu", "CpuRef"], cache=sys.argv[2]) as model:
    x = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    print(sum(p.backend == "SimNpu" and p.type != "MemCopy" for p in model.placement))
    print(*(y.tobytes().hex() for y in model.run(x).values()))
"""


def test_it_keeps_mobilenet_and_runs_from_a_cache_without_its_compiler(tmp_path):
    paths = os.pathsep.join([str(PROJECT), os.environ.get("PYTHONPATH", "")])

    def run(compiler):
        command = [sys.executable, "-c", ON_THE_DEVICE, model_path(MOBILENET), tmp_path, compiler]
        environment = os.environ | {"PYTHONPATH": paths}
        return subprocess.check_output(command, env=environment, text=True).split()

    compiled = run("present")
    assert int(compiled[0]) >= 90
    assert run("absent") == compiled


def test_without_compiler_or_cache_its_layers_pass_on(compiler, monkeypatch):
    monkeypatch.setitem(sys.modules, "sim_npu_compiler", None)
    path = model_path("mlperf_kws_int8.tflite")
    with armnn_core.load(path, backends=["SimNpu", "CpuRef"]) as model:
        assert {x.backend for x in model.placement} == {"CpuRef"}
        assert "compiler is not installed" in model.placement[0].declined["SimNpu"]
