"""`check` and `compare` catch backends with planted faults, and pass those without."""

import numpy as np
import onnx.parser
import pytest

from armnn_core import CreationOptions, Runtime
from armnn_core.backend import FunctionBackend
from armnn_ref.backend import evaluate
from armnn_tools import conformance
from armnn_tools.conformance.cases import FULL_SIZE
from tests.support.models import model_path

ADDITION = """
def addition(layer, a, b):
    [right] = evaluate(layer, a, b)
    if not layer.output.quantization:
        return right
    limits = np.iinfo(right.dtype)
    position = np.arange(right.size).reshape(right.shape)
    saturated = (right == limits.min) | (right == limits.max)
    return np.where(saturated, right, right + ({error})).astype(right.dtype)

class Backend(FunctionBackend):
    integer_tolerance = {tolerance}
    def __init__(self):
        super().__init__("Planted", {{"Addition": addition}})
"""
WRONG_WHEN_FUSED = """
class Backend(FunctionBackend):
    def __init__(self):
        super().__init__("Planted", {"Abs": evaluate, "Negate": evaluate})
    def compile(self, subgraph, options):
        functions = {"Abs": evaluate, "Negate": lambda layer, x: x}
        fused = FunctionBackend("Planted", functions) if subgraph.layers[1:] else super()
        return fused.compile(subgraph, options)
"""
FAULTS = pytest.mark.parametrize(
    ("error", "tolerance", "code"),
    [
        pytest.param("0", 0, 0, id="exact"),
        pytest.param("1", 0, 1, id="off by one"),
        pytest.param("position == np.flatnonzero(~saturated)[0]", 0, 1, id="one value off by one"),
        pytest.param("position % 3 - 1", 1, 0, id="declared noise"),
        pytest.param("1", 1, 1, id="declared but biased"),
    ],
)


@pytest.fixture
def few_cases(monkeypatch):
    """The whole kit runs in the guide's test; here the cases about additions are enough."""
    cases = [case for case in conformance.CASES if case.name.startswith(("Addition", "Abs"))]
    for module in conformance, conformance.checks:
        monkeypatch.setattr(module, "CASES", cases)
    monkeypatch.setattr(conformance.contract, "SMALL_CASES", cases)
    return cases


@FAULTS
def test_check(armnn, plugin, few_cases, error, tolerance, code):
    arguments = "check", "Planted", "-b", plugin(ADDITION.format(error=error, tolerance=tolerance))
    outcome = armnn(*arguments, "--json")
    report = outcome.json
    assert (outcome.code, bool(report["failed"])) == (code, bool(code))
    assert report["passed"] + report["failed"] + report["declined"] == len(few_cases)
    text = armnn(*arguments, "--declined").out
    assert ("FAILED Addition/" in text) == ("does not conform" in text) == bool(code)
    assert "DECLINED Abs/" in text


def only_the_start(layer, *arrays):
    """As a device would that holds 1,024 values along an axis, and 65,536 in a tensor."""

    def cut(x):
        x = np.array(x)
        x.reshape(-1)[65_536:] = 0
        for axis in range(x.ndim):
            np.moveaxis(x, axis, 0)[1024:] = 0
        return x

    return tuple(map(cut, evaluate(layer, *map(cut, arrays))))


@pytest.mark.parametrize("layer_type", sorted({x.name.split("/")[0] for x in conformance.CASES}))
def test_a_limit_that_real_models_pass_is_found_in_every_layer_type(layer_type, register):
    register(FunctionBackend("Planted", {layer_type: only_the_start}))
    cases = (x for x in conformance.CASES if x.name.startswith(f"{layer_type}/"))
    with Runtime(CreationOptions(backends=["Planted", "CpuRef"])) as runtime:
        results = (
            conformance.check_case(x, "Planted", runtime) for x in cases if FULL_SIZE in x.name
        )
        assert any("differ" in x.detail for x in results)


BROKEN = """
from armnn_core import BackendUnavailableException
class Backend(FunctionBackend):
    def __init__(self):
        super().__init__("Planted", {"Addition": evaluate, "Abs": evaluate})
    def compile(self, subgraph, options):
        if subgraph.layers[0].type == "Abs":
            raise BackendUnavailableException("the compiler is gone")
        return super().compile(subgraph, options)
"""


def test_a_fall_from_a_broken_backend_is_a_failure(armnn, plugin, few_cases, onnx_file):
    broken, model = ("-b", plugin(BROKEN)), onnx_file({"x": [4]}, ("Abs", ["x"], "y"))
    checked = armnn("check", "Planted", *broken, "--json")
    assert checked.code == 1
    assert checked.json["failed"] == sum(case.name.startswith("Abs") for case in few_cases)
    for command in "compare", "bench":
        outcome = armnn(command, model, "-c", "Planted", *broken)
        assert outcome.code == 2
        assert "error: Planted" in outcome.err and "the compiler is gone" in outcome.err
    assert armnn("inspect", model, "-c", "Planted,CpuRef", *broken).code == 0


def test_claiming_nothing_is_not_a_pass(armnn, plugin, few_cases, onnx_file):
    idle = plugin("def Backend(): return FunctionBackend('Planted', {})")
    outcome = armnn("check", "Planted", "-b", idle)
    assert outcome.code == 1
    assert "claims no case" in outcome.out
    model = onnx_file({"x": [4]}, ("Neg", ["x"], "y"))
    assert "no layer" in armnn("compare", model, "-b", idle, "-c", "Planted").error


@FAULTS
def test_compare(armnn, plugin, error, tolerance, code):
    faulty = plugin(ADDITION.format(error=error, tolerance=tolerance))
    model = model_path("mlperf_resnet8_int8.tflite")
    outcome = armnn("compare", model, "-b", faulty, "-c", "CpuRef", "-c", "Planted", "--json")
    assert outcome.code == code
    if code:
        first = outcome.json["first_disagreement"]
        assert (first["name"], first["largest"]) == ("model/activation_2/Relu;model/add/add", 1)
    assert len(outcome.json["layers"]) == (1 if code else 3)


def test_compare_blames_only_the_faulty_layers(armnn, plugin, onnx_file):
    faulty = plugin(
        "def Backend(): return FunctionBackend("
        "'Planted', {'Exp': lambda _, x: np.exp(x) + 1, 'Sin': evaluate})"
    )
    nodes = ("Exp", ["x"], "a"), ("Sin", ["a"], "b"), ("Exp", ["b"], "c")
    outcome = armnn(
        "compare", onnx_file({"x": [4]}, *nodes), "-b", faulty, "-c", "Planted", "--all"
    )
    blamed = [line for line in outcome.out.splitlines() if "disagree" in line]
    assert [line.split('"')[1] for line in blamed] == ["a", "c"]


def test_compare_sees_a_fault_of_fusion(armnn, plugin, onnx_file):
    model = onnx_file({"x": [4]}, ("Abs", ["x"], "a"), ("Neg", ["a"], "y"))
    outcome = armnn("compare", model, "-b", plugin(WRONG_WHEN_FUSED), "-c", "Planted")
    assert outcome.code == 1
    assert "look at fusion" in outcome.out


def test_compare_feeds_a_recurrent_layer_its_state(armnn, plugin):
    twin = plugin("def Backend(): return FunctionBackend('Planted', {'Lstm': evaluate})")
    files = model_path("mnist_lstm_int8.tflite"), model_path("inputs/digit_2.png")
    outcome = armnn("compare", *files, "-b", twin, "-c", "Planted", "--json")
    assert outcome.code == 0
    assert [x["type"] for x in outcome.json["layers"]] == ["Lstm"]


WRONG_WHEN_HIDDEN = """
class Backend(FunctionBackend):
    def __init__(self):
        super().__init__("Planted", dict.fromkeys(["Softmax", "Sin", "BatchMatMul"], evaluate))
    def compile(self, subgraph, options):
        def product(layer, a, b):
            source = subgraph.producer(layer.inputs[0])
            is_hidden = source and source.type == "Softmax" and subgraph.sole_user(source.output)
            return a @ b + np.float32(bool(is_hidden))
        functions = self.functions | {"BatchMatMul": product}
        return FunctionBackend("Planted", functions).compile(subgraph, options)
"""


def test_compare_narrows_down_a_fault_that_more_outputs_would_hide(armnn, plugin, onnx_file):
    model = onnx_file(
        {"x": [4, 4], "w": [4, 4]},
        ("MatMul", ["x", "w"], "product"),
        ("Sin", ["product"], "a"),
        ("Softmax", ["a"], "b"),
        ("MatMul", ["b", "w"], "c"),
        ("MatMul", ["c", "x"], "d"),
        ("Sin", ["d"], "y"),
    )
    outcome = armnn("compare", model, "-b", plugin(WRONG_WHEN_HIDDEN), "-c", "Planted", "--json")
    first = outcome.json["first_disagreement"]
    assert (first["name"], first["together_with"]) == ("c", ['Softmax "b"'])


@pytest.mark.parametrize("error", [0, 1])
def test_compare_copes_with_sizes_from_data(armnn, plugin, onnx_file, error):
    nodes = ("NonZero", ["x"], "a"), ("Neg", ["a"], "b"), ("Abs", ["b"], "y")
    functions = f"{{'Negate': lambda _, x: {error} - x}}"
    planted = plugin(f"def Backend(): return FunctionBackend('Planted', {functions})")
    outcome = armnn("compare", onnx_file({"x": [9]}, *nodes), "-b", planted, "-c", "Planted")
    assert outcome.code == error
    assert "Not covered: layers that Planted does not take" in outcome.out


@pytest.mark.parametrize("error", [0, 1])
def test_compare_looks_into_loops(armnn, plugin, tmp_path, error):
    text = """
        <ir_version: 8, opset_import: ["": 17]>
        model (float[4] x) => (float[4] y) <bool yes = {1}> {
            y = Loop("", yes, x) <body = body (int64 i, bool go, float[4] a)
                                             => (bool more, float[4] b) {
                b = Exp(a)
                most = ReduceMax<keepdims = 0>(b)
                limit = Constant<value = float {20}>()
                more = Less(most, limit)
            }>
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "loop.onnx")
    functions = f"{{'Exp': lambda _, x: np.exp(x) + {error}}}"
    planted = plugin(f"def Backend(): return FunctionBackend('Planted', {functions})")
    outcome = armnn("compare", "loop.onnx", "-b", planted, "-c", "Planted")
    assert outcome.code == error
    assert "runs of subgraphs in loops" in outcome.out
