"""What Debian's build cannot vouch for: it lacks these parts, or fails in them."""

import json
import re
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import onnxruntime
import pytest

import armnn_core as armnn
import pyarmnn as ann
from tests.support.models import ROOT, model_path, unavailable

X = np.float32([[1, -2, 3], [0, 5, -6]])


@pytest.fixture(scope="module")
def runtime():
    options = ann.CreationOptions()
    options.m_DynamicBackendsPath = str(ROOT / "examples" / "plugins")
    return ann.IRuntime(options)


def chain(shape, *layers):
    """A network of `add(network)` for each of `layers`, of which each reads the one before."""
    network = ann.INetwork()
    slot = network.AddInputLayer(0).GetOutputSlot(0)
    slot.SetTensorInfo(ann.TensorInfo(ann.TensorShape(shape), ann.DataType_Float32))
    for add in layers:
        layer = add(network)
        for index in range(layer.GetNumInputSlots()):
            slot.Connect(layer.GetInputSlot(index))
        slot = layer.GetOutputSlot(0)
    slot.Connect(network.AddOutputLayer(0).GetInputSlot(0))
    return network


def floor(network):
    return network.AddFloorLayer("floor")


def softmax(network):
    return network.AddSoftmaxLayer(ann.SoftmaxDescriptor(), 'a"];\x1b\\')


def optimize(runtime, network, backends=("CpuRef",), options=None):
    return ann.Optimize(network, map(ann.BackendId, backends), runtime.GetDeviceSpec(), options)


def load(runtime, *arguments, **options):
    return runtime.LoadNetwork(optimize(runtime, *arguments, **options)[0])[0]


def infer(runtime, id, x):
    inputs = ann.make_input_tensors([(0, runtime.GetInputTensorInfo(id, 0))], [x])
    outputs = ann.make_output_tensors([(0, runtime.GetOutputTensorInfo(id, 0))])
    runtime.EnqueueWorkload(id, inputs, outputs)
    return ann.workload_tensors_to_ndarray(outputs)[0]


def test_the_manual_s_program(tmp_path, monkeypatch):
    shutil.copy(model_path("mlperf_ad_float.tflite"), tmp_path / "model.tflite")
    monkeypatch.chdir(tmp_path)
    manual, names = (ROOT / "docs" / "pyarmnn.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert names["scores"].shape == (1, 640)
    assert names["scores"].any()


def test_onnx_parser(runtime):
    path = model_path("mnist_cnn_float.onnx")
    x = np.random.default_rng(0).random((1, 1, 28, 28), np.float32)
    [expected] = onnxruntime.InferenceSession(path).run(None, {"Input3": x})
    parser = ann.IOnnxParser()
    id = load(runtime, parser.CreateNetworkFromBinaryFile(str(path)))
    assert parser.GetNetworkInputBindingInfo("Input3") == (0, runtime.GetInputTensorInfo(id, 0))
    np.testing.assert_allclose(infer(runtime, id, x), expected, atol=1e-4)
    with pytest.raises(RuntimeError, match="Plus214_Output_0"):
        parser.GetNetworkOutputBindingInfo("scores")
    with pytest.raises(RuntimeError, match="use IOnnxParser"):
        ann.ITfLiteParser().CreateNetworkFromBinaryFile(str(path))


def test_onnx_parser_fixes_open_shapes():
    parser, shapes = ann.IOnnxParser(), {"input": ann.TensorShape((2, 1, 224, 224))}
    parser.CreateNetworkFromBinaryFile(model_path("super_resolution_float.onnx"), shapes)
    assert tuple(parser.GetNetworkOutputBindingInfo("output")[1].GetShape()) == (2, 1, 672, 672)


def test_tensors_are_reused_and_inputs_stay_writeable(runtime):
    id, x = load(runtime, chain((2, 3), floor)), X.copy()
    inputs = ann.make_input_tensors([(0, runtime.GetInputTensorInfo(id, 0))], [x])
    outputs = ann.make_output_tensors([(0, runtime.GetOutputTensorInfo(id, 0))])
    for _ in range(2):
        x += 0.75
        runtime.EnqueueWorkload(id, inputs, outputs)
        np.testing.assert_array_equal(ann.workload_tensors_to_ndarray(outputs)[0], np.floor(x))


def test_wrong_ids_and_tensors_raise(runtime):
    optimized, _ = optimize(runtime, chain((2, 3), floor))
    (first, _), (second, _) = runtime.LoadNetwork(optimized), runtime.LoadNetwork(optimized)
    runtime.UnloadNetwork(first)
    np.testing.assert_array_equal(infer(runtime, second, X), X)
    small = ann.Tensor(ann.TensorInfo(ann.TensorShape((1,)), ann.DataType_Float32))
    for arguments, message in [
        ((first, [], []), f"no network has the id {first}"),
        ((second, [], []), "is missing"),
        ((second, [(7, small)], []), "no input has the id 7"),
        ((second, [], [(0, small)]), "output 0 has 1 values"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            runtime.EnqueueWorkload(*arguments)


def test_fallback_is_reported_and_profiled(runtime):
    assert re.fullmatch(
        r"IDeviceSpec \{ supportedBackends: \[SoftmaxOnly, .*CpuRef\]\}",
        str(runtime.GetDeviceSpec()),
    )
    optimized, [message] = optimize(
        runtime, chain((2, 3), floor, softmax), ["SoftmaxOnly", "CpuRef"]
    )
    assert "SoftmaxOnly declined the Floor layer" in message
    id, _ = runtime.LoadNetwork(optimized)
    profiler = runtime.GetProfiler(id)
    for enabled in False, True, True, False:
        profiler.EnableProfiling(enabled)
        np.testing.assert_allclose(infer(runtime, id, X).sum(axis=1), 1, 1e-6)

    run, steps = ann.get_profiling_data(profiler)
    assert (run["time_unit"], len(run["execution_time"])) == ("us", 2)
    assert [(x["backend"], len(x["execution_time"])) for x in steps.values()] == [
        ("CpuRef", 2),
        ("SoftmaxOnly", 2),
    ]
    execution = json.loads(profiler.as_json())["ArmNN"]["inference_measurements_#1"]["Execute_#2"]
    assert execution["Wall clock time_#2"]["raw"] == run["execution_time"]
    assert all(key in execution and key in profiler.event_log() for key in steps)


def test_drawing_keeps_names_as_text(runtime, tmp_path):
    if not shutil.which("dot"):
        unavailable("Graphviz is not installed")
    optimized, _ = optimize(runtime, chain((2, 3), floor, softmax))
    runtime.LoadNetwork(optimized)
    optimized.SerializeToDot(str(tmp_path / "x.dot"))
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson", tmp_path / "x.dot"]))
    texts = [[x["text"] for x in node["_ldraw_"] if "text" in x][1] for node in drawn["objects"]]
    assert texts == ["'floor'", ascii('a"];\x1b\\')]
    assert len(drawn["edges"]) == 1


def test_bfloat16_is_a_precision_that_excludes_float16(runtime):
    network = chain((2, 3), floor)
    with mock.patch("armnn_core.load", side_effect=armnn.load) as spy:
        optimize(runtime, network, options=ann.OptimizerOptions(False, False, True))
    assert spy.call_args.kwargs["precision"] == "bf16"
    with pytest.raises(RuntimeError, match="cannot both be set"):
        optimize(runtime, network, options=ann.OptimizerOptions(True, False, True))


def test_debug_prints_each_tensor(runtime, capsys):
    options = ann.OptimizerOptions(False, True)
    infer(runtime, load(runtime, chain((2, 3), floor), options=options), X)
    assert json.loads(capsys.readouterr().out)["data"] == X.tolist()


@pytest.mark.parametrize(
    "name", ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NotEqual"]
)
def test_comparison(runtime, name):
    network = ann.INetwork()
    descriptor = ann.ComparisonDescriptor(getattr(ann, f"ComparisonOperation_{name}"))
    layer = network.AddComparisonLayer(descriptor)
    info = ann.TensorInfo(ann.TensorShape((2, 3)), ann.DataType_Float32)
    ones = network.AddConstantLayer(ann.ConstTensor(info, np.ones(6, np.float32)))
    for index, source in enumerate([network.AddInputLayer(0), ones]):
        source.GetOutputSlot(0).SetTensorInfo(info)
        source.GetOutputSlot(0).Connect(layer.GetInputSlot(index))
    layer.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
    function = getattr(np, re.sub("(Or)?Equal", "_equal", name).lower().lstrip("_"))
    np.testing.assert_array_equal(infer(runtime, load(runtime, network), X), function(X, 1))


def test_rank(runtime):
    network = chain((2, 3), lambda network: network.AddRankLayer())
    assert infer(runtime, load(runtime, network), X).tolist() == [2]


def test_normalization_within_channels_follows_the_layout(runtime):
    descriptor = ann.NormalizationDescriptor(
        m_NormChannelType=ann.NormalizationAlgorithmChannel_Within,
        m_NormSize=3,
        m_Alpha=0.3,
        m_Beta=0.75,
        m_K=2.0,
    )
    x = np.random.default_rng(0).random((1, 2, 4, 5), np.float32)
    first = chain(x.shape, lambda network: network.AddNormalizationLayer(descriptor))
    descriptor.m_DataLayout = ann.DataLayout_NHWC
    last = chain((1, 4, 5, 2), lambda network: network.AddNormalizationLayer(descriptor))
    np.testing.assert_allclose(
        infer(runtime, load(runtime, last), x.transpose(0, 2, 3, 1)),
        infer(runtime, load(runtime, first), x).transpose(0, 2, 3, 1),
        1e-6,
    )


def declared(add, shape, data_type=ann.DataType_Float32):
    def add_and_declare(network):
        layer = add(network)
        layer.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo(ann.TensorShape(shape), data_type))
        return layer

    return add_and_declare


def loop(network):
    looped = floor(network)
    looped.GetOutputSlot(0).Connect(looped.GetInputSlot(0))
    return softmax(network)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (declared(floor, (3, 2)), r'"floor": it gives the shape \(2, 3\)'),
        (declared(floor, (2, 3), ann.DataType_Signed32), "its slot is set to int32"),
        (lambda n: floor(n) and softmax(n), 'input slot 0 of "floor" is not connected'),
        (loop, "form a cycle"),
        (lambda n: n.AddActivationLayer(ann.ActivationDescriptor(99)), "m_Function is 99"),
        (lambda n: n.AddLstmLayer(ann.LstmDescriptor(), ann.LstmInputParams()), "it needs m_Input"),
        (lambda n: n.AddConcatLayer(ann.ConcatDescriptor(2, 2)), "do not follow each other"),
        (
            declared(lambda n: n.AddStandInLayer(ann.StandInDescriptor(1, 1), "Mine"), (2, 3)),
            "no backend supports operator Mine",
        ),
    ],
)
def test_a_malformed_network_is_refused(runtime, add, message):
    with pytest.raises(RuntimeError, match=message):
        optimize(runtime, chain((2, 3), add))


def test_what_is_not_supported_says_so(runtime):
    network = chain((2, 3), floor)
    for call in [
        ann.ICaffeParser,
        ann.ITfParser,
        network.AddMergeLayer,
        network.AddSwitchLayer,
        lambda: network.AddQuantizedLstmLayer(ann.QuantizedLstmInputParams()),
    ]:
        with pytest.raises(NotImplementedError, match="not supported"):
            call()


def test_a_second_process_imports_no_parser_and_no_compiler(tmp_path):
    np.save(tmp_path / "input.npy", np.zeros(640, np.int8))
    program = ROOT / "tests" / "pyarmnn" / "programs" / "models.py"
    files = model_path("mlperf_ad_int8.tflite"), tmp_path / "input.npy", tmp_path / "result.npz"
    command = [sys.executable, "-X", "importtime", program, *files]
    first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert (second.returncode, second.stdout) == (0, first.stdout)
    assert not re.findall(r" (?:armnn_tflite|tflite|armnn_core\.compiler)\b", second.stderr)


def test_a_parsed_file_may_be_deleted(runtime, tmp_path):
    path = shutil.copy(model_path("mlperf_ad_int8.tflite"), tmp_path)
    network = ann.ITfLiteParser().CreateNetworkFromBinaryFile(path)
    (tmp_path / "mlperf_ad_int8.tflite").unlink()
    optimized, _ = ann.Optimize(network, ["CpuRef"], runtime.GetDeviceSpec())
    first, second = (runtime.LoadNetwork(optimized)[0] for _ in range(2))
    assert first != second
