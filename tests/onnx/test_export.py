"""`armnn_onnx.export`, judged by ONNX's checker and by what ONNX Runtime makes of the result."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import armnn_core as armnn
from armnn_core import layers
from armnn_onnx import export
from armnn_tools.conformance import check_backend
from armnn_tools.conformance.cases import SMALL_CASES
from armnn_tools.conformance.chains import verdicts
from tests.support.models import ROOT, model_path

BACKEND = ROOT / "examples" / "onnxruntime_backend.py"
INEXPRESSIBLE = {
    "Bitcast/float32/to bytes": "cannot read the bytes of float32 as uint8",
    "DetectionPostProcess/": "no operator that picks the same boxes",
    "Random/": "generators take no key",
    "TreeEnsemble/": "TreeEnsemble",
    "Unique/": "where NaNs go",
}


def run_exported(network, feed):
    onnx.checker.check_model(model := export(network), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


@pytest.mark.parametrize("case", SMALL_CASES, ids=str)
def test_round_trip(case):
    network, inputs = case.build()
    feed = dict(zip(network.inputs, inputs))
    if reasons := [why for start, why in INEXPRESSIBLE.items() if case.name.startswith(start)]:
        with pytest.raises(armnn.UnsupportedOperatorException, match=reasons[0]):
            export(network)
    elif case.invalid_inputs:
        with pytest.raises((Fail, InvalidArgument)):
            run_exported(network, feed)
    else:
        tensors = *network.inputs.values(), *network.outputs.values()
        found = dict(zip(tensors, inputs + run_exported(network, feed)))
        problems = [x.problem for x in verdicts(network.layers, found, tolerance=1)]
        assert problems and not any(problems)


def test_state_goes_in_and_out():
    network = armnn.Network()
    total = network.add(
        layers.Addition(), network.input("t0", (1,)), network.state("sum", np.float32([0]))
    )
    network.update_state("sum", total)
    network.output("y", network.add(layers.Negate(), total))
    feed = {"t0": np.float32([2]), "sum": np.float32([3])}
    assert np.concatenate(run_exported(network, feed)).tolist() == [-5, 5]


def test_the_example_backend_reports_a_bad_index_as_every_backend_does():
    options = armnn.CreationOptions(
        backends=["OnnxRuntime", "CpuRef"], dynamic_backends_path=BACKEND
    )
    with armnn.Runtime(options) as runtime:
        report = check_backend(
            "OnnxRuntime", runtime, cases=[x for x in SMALL_CASES if x.invalid_inputs]
        )
    assert report.ok


def test_the_example_backend_runs_pp_ocr_as_one_subgraph():
    assert len(BACKEND.read_text().splitlines()) <= 40
    path = model_path("ppocr_v4_rec_float.onnx")
    x = np.random.default_rng(0).uniform(-1, 1, (1, 3, 48, 96)).astype(np.float32)
    with armnn.load(
        path, backends=["OnnxRuntime", "CpuRef"], dynamic_backends_path=BACKEND
    ) as model:
        profile = model.profile(x)
    assert [event.backend for event in profile.events] == ["OnnxRuntime"]
    [expected] = onnxruntime.InferenceSession(path).run(None, {"x": x})
    [found] = profile.outputs.values()
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", ["shufflenet_v2_qlinear.onnx", "mobilenet_v1_05_128_qdq.onnx"])
def test_no_bitcast_only_drops_or_restores_a_quantization(name):
    """Those that remain are at the model's edges, or change one scale for another."""
    with armnn.load(model_path(name), backends="CpuRef") as model:
        placed = [x.layer for x in model.placement]
    made, read = ({x for y in placed for x in getattr(y, side)} for side in ("outputs", "inputs"))
    for layer in placed:
        if layer.type == "Bitcast" and layer.inputs[0] in made and layer.output in read:
            before, after = layer.inputs[0].quantization, layer.output.quantization
            assert before and after and before != after
