"""Each test runs against LiteRT itself and against ours, and expects the same of both."""

import importlib

import numpy as np
import pytest

from tests.support.litert import ModelWriter, Operator, computed, constant, fed, write_model
from tests.support.models import model_names, model_path

X = np.float32([[1, -2, 3]])


@pytest.fixture(params=["ai_edge_litert", "armnn_compat.litert"])
def litert(request):
    return importlib.import_module(f"{request.param}.interpreter")


def scale_and_negate():
    """Its tensors are the input, the constant, the product and the output."""
    x, product = fed(X), computed(shape=X.shape)
    operators = (
        Operator("MUL", [x, constant(np.float32([1, 10, 100]))], [product]),
        Operator("NEG", [product], [y := computed(shape=X.shape)]),
    )
    return write_model(*operators, outputs=[y])[0]


@pytest.fixture
def ready(litert):
    interpreter = litert.Interpreter(model_content=scale_and_negate(), num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def ports(interpreter):
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    return source["index"], result["index"]


def run(interpreter, x):
    source, result = ports(interpreter)
    interpreter.set_tensor(source, x)
    interpreter.invoke()
    return interpreter.get_tensor(result)


def typed(value):
    """`value` in a form in which `==` also compares types."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [typed(item) for item in value]
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else (type(value), value)


@pytest.mark.parametrize("name", model_names("*.tflite"))
def test_details_are_those_of_litert(name):
    modules = (f"{x}.interpreter" for x in ("ai_edge_litert", "armnn_compat.litert"))
    theirs, ours = (importlib.import_module(x).Interpreter(str(model_path(name))) for x in modules)
    for method in "get_input_details", "get_output_details", "get_signature_list", "num_subgraphs":
        assert typed(getattr(ours, method)()) == typed(getattr(theirs, method)())
    for mine, expected in zip(ours.get_tensor_details(), theirs.get_tensor_details()):
        for key in "index", "shape", "dtype", "quantization":
            assert typed(mine[key]) == typed(expected[key]), expected


def test_set_invoke_and_get(ready):
    first = run(ready, X)
    assert typed(run(ready, 2 * X)) == typed(np.float32([[-2, 40, -600]]))
    assert first.tolist() == [[-1, 20, -300]]
    assert ready.get_tensor(1).tolist() == [1, 10, 100]


def test_views_write_and_read_in_place_but_may_not_be_kept(ready):
    source, result = map(ready.tensor, ports(ready))
    source()[0] = X[0]
    ready.invoke()
    assert result().tolist() == [[-1, 20, -300]]
    row = result()[0]
    with pytest.raises(RuntimeError):
        ready.invoke()
    del row
    ready.invoke()


def test_inputs_can_be_resized_again_and_again(ready):
    source, _ = ports(ready)
    for shape in (2, 3), (5, 3), (1, 3), (2, 2, 3):
        ready.resize_tensor_input(source, shape)
        with pytest.raises(RuntimeError):
            ready.invoke()
        ready.allocate_tensors()
        for details in ready.get_input_details() + ready.get_output_details():
            assert details["shape"].tolist() == list(shape)
        assert np.array_equal(run(ready, np.ones(shape, "f")), np.resize([-1, -10, -100], shape))
    with pytest.raises(RuntimeError):
        ready.resize_tensor_input(source, [4, 3], strict=True)


def test_an_impossible_size_fails_at_allocation(ready):
    ready.resize_tensor_input(0, [1, 2])
    with pytest.raises(RuntimeError):
        ready.allocate_tensors()


def test_an_open_batch(litert):
    interpreter = litert.Interpreter(model_path=str(model_path("mlperf_ad_int8.tflite")))
    interpreter.allocate_tensors()
    x = np.random.default_rng(0).integers(-128, 128, (3, 640), np.int8)
    rows = [run(interpreter, row[None]) for row in x]
    interpreter.resize_tensor_input(0, [3, 640], strict=True)
    interpreter.allocate_tensors()
    (output,) = interpreter.get_output_details()
    assert (output["shape"].tolist(), output["shape_signature"].tolist()) == ([3, 640], [-1, 640])
    np.testing.assert_array_equal(run(interpreter, x), np.concatenate(rows), strict=True)


def test_a_detector_s_outputs_by_index(litert):
    from tests.tflite.test_models import sample

    name = "ssd_mobilenet_v1_uint8_postprocess.tflite"
    interpreter = litert.Interpreter(str(model_path(name)))
    interpreter.allocate_tensors()
    details = interpreter.get_output_details()
    assert [x["shape"].tolist() for x in details] == [[1, 10, 4], [1, 10], [1, 10], [1]]
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample(name))
    interpreter.invoke()
    assert interpreter.get_tensor(details[1]["index"])[0, 0] == 16


def test_state_lasts_until_it_is_reset(litert):
    interpreter = litert.Interpreter(str(model_path("mnist_lstm_float.tflite")))
    interpreter.allocate_tensors()
    x = np.random.default_rng(0).random((1, 28, 28), np.float32) / 4
    first = run(interpreter, x)
    interpreter.allocate_tensors()
    second = interpreter.get_signature_runner()(fixed_input=x)["sequential"]
    interpreter.reset_all_variables()
    assert not np.allclose(first, second, atol=1e-4)
    np.testing.assert_array_equal(run(interpreter, x), first)


def test_every_tensor_can_be_kept(litert, ready):
    data = scale_and_negate()
    interpreter = litert.Interpreter(model_content=data, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    assert run(interpreter, X).tolist() == [[-1, 20, -300]]
    assert interpreter.get_tensor(2).tolist() == [[1, -20, 300]]


def test_signatures(litert):
    writer = ModelWriter()
    a, b = fed([1.0, 2.0]), fed([3.0, 4.0])
    difference, minus = computed(shape=(2,)), computed(shape=(2,))
    names = "b", "a", "difference"
    writer.subgraph([Operator("SUB", [a, b], [difference])], signature="subtract", names=names)
    writer.subgraph([Operator("NEG", [a], [minus])], signature="negate", names="xy")
    interpreter = litert.Interpreter(model_content=writer.to_bytes())
    assert interpreter.get_signature_list() == {
        "subtract": {"inputs": ["a", "b"], "outputs": ["difference"]},
        "negate": {"inputs": ["x"], "outputs": ["y"]},
    }
    subtract, negate = map(interpreter.get_signature_runner, ("subtract", "negate"))
    assert negate.get_input_details()["x"]["shape"].tolist() == [2]
    assert typed(subtract(a=X[0], b=3 * X[0])) == typed({"difference": 2 * X[0]})
    assert typed(negate(x=X[0])) == typed({"y": -X[0]})
    assert negate.get_output_details()["y"]["shape"].tolist() == [3]
    for call in (
        interpreter.get_signature_runner,
        lambda: interpreter.get_signature_runner("add"),
        negate,
        lambda: negate(y=X[0]),
        lambda: negate(x=X[0].astype(np.float64)),
    ):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize(
    ("index", "value"), [(0, X.astype(np.float64)), (0, X[0]), (0, X[:, :2]), (0, [[1]]), (9, X)]
)
def test_a_value_must_fit_exactly(ready, index, value):
    with pytest.raises(ValueError):
        ready.set_tensor(index, value)


def test_nothing_works_before_allocation(litert):
    interpreter = litert.Interpreter(model_content=scale_and_negate())
    for call in lambda: interpreter.set_tensor(0, X), lambda: interpreter.get_tensor(0):
        with pytest.raises(ValueError):
            call()
    with pytest.raises(RuntimeError):
        interpreter.invoke()


def test_a_bad_model(litert, tmp_path):
    data = scale_and_negate()
    for arguments in [
        {},
        {"model_path": str(tmp_path / "missing.tflite")},
        {"model_path": str(model_path("mnist_cnn_float.onnx"))},
        {"model_content": b"abc"},
        {"model_content": data, "model_path": "both.tflite"},
        {"model_content": data, "num_threads": 0},
    ]:
        with pytest.raises(ValueError):
            litert.Interpreter(**arguments)
    interpreter = litert.Interpreter(str(model_path("unsupported_edgetpu.tflite")))
    with pytest.raises(RuntimeError, match="edgetpu-custom-op"):
        interpreter.allocate_tensors()
    with pytest.raises(OSError):
        litert.load_delegate(str(tmp_path / "libedgetpu.so.1"))
