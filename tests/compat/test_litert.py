"""Each test runs against LiteRT itself and against ours, and expects the same of both."""

import importlib
import sys

import numpy as np
import pytest

from tests.compat.differential import typed
from tests.compat.tflite_files import counter_model
from tests.support.litert import (
    ModelWriter,
    Operator,
    computed,
    constant,
    fed,
    options,
    schema,
    steps_apart,
    write_model,
)
from tests.support.models import model_names, model_path
from tests.tflite.cases.control import Tape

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


@pytest.mark.parametrize("name", model_names("*.tflite"))
def test_details_are_those_of_litert(name):
    modules = (f"{x}.interpreter" for x in ("ai_edge_litert", "armnn_compat.litert"))
    theirs, ours = (importlib.import_module(x).Interpreter(str(model_path(name))) for x in modules)
    for method in "get_input_details", "get_output_details", "get_signature_list", "num_subgraphs":
        assert typed(getattr(ours, method)()) == typed(getattr(theirs, method)())
    for mine, expected in zip(ours.get_tensor_details(), theirs.get_tensor_details()):
        for key in "name", "index", "shape", "dtype", "quantization", "sparsity_parameters":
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


def count(interpreter, length=1):
    run = interpreter.get_signature_runner("count")
    return run(x=np.zeros(length, "f"), step=np.float32(1))["total"]


def test_a_resource_variable_outlasts_resizes_and_resets(litert):
    interpreter = litert.Interpreter(model_content=counter_model())
    assert [count(interpreter, length) for length in (1, 1, 3, 3, 2)] == [11, 12, 13, 14, 15]
    interpreter.reset_all_variables()
    assert typed(count(interpreter, 2)) == typed(np.float32(16))


def test_signatures_share_variables_but_interpreters_do_not(litert):
    first, second = (litert.Interpreter(model_content=counter_model()) for _ in range(2))
    first.get_signature_runner("assign")(value=np.float32(4))
    assert (count(first), count(second)) == (5, 11)
    assert first.get_signature_runner("read")(value=np.float32(2)) == {"product": 10}


def outputs_of(litert, tape, *calls):
    """The last operator's result after each call, which has the inputs in the graph's order."""
    interpreter = litert.Interpreter(
        model_content=write_model(*tape.operators)[0],
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    for values in calls:
        for port, value in zip(interpreter.get_input_details(), values, strict=True):
            interpreter.set_tensor(port["index"], np.array([value], port["dtype"]))
        interpreter.invoke()
        interpreter.reset_all_variables()
        yield interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()


def test_a_variable_may_grow(litert):
    tape = Tape()
    tape.initialize(v=fed([7.0]))
    held = tape.READ_VARIABLE(handle := tape.handle("v"), like=computed())
    longer = tape.CONCATENATION(held, fed([1.0]), chosen=options("Concatenation", axis=0))
    tape.assign(handle, longer)
    tape.NEG(longer)
    assert list(outputs_of(litert, tape, [1], [2], [3]))[1:] == [[-7, -1, -2], [-7, -1, -2, -3]]


def test_a_variable_is_initialized_when_its_branch_is_first_taken(litert):
    def restart(tape, x):
        tape.initialize(v=fed([100.0]))
        return tape.NEG(x)

    tape, x = Tape(), fed([1.0])
    tape.initialize(v=fed([7.0]))
    (step,) = tape.branch(fed([True]), restart, lambda tape, x: tape.ABS(x), x)
    total = tape.ADD(tape.READ_VARIABLE(handle := tape.handle("v"), like=x), step)
    tape.assign(handle, total)
    tape.ABS(total)
    calls = [False, 1], [False, 1], [True, 1], [True, 1], [False, 5]
    assert list(outputs_of(litert, tape, *calls)) == [[8], [9], [99], [98], [103]]


def test_a_name_is_not_a_tensor_s_identity(litert):
    interpreter = litert.Interpreter(
        model_content=counter_model(),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    count(interpreter)
    details = interpreter.get_tensor_details()
    assert [x["name"] for x in details] == ["t0", "y", "", "y", "t4", "y", "total"]
    values = [interpreter.get_tensor(x["index"]).tolist() for x in details[1:]]
    assert values == [10, 1, 11, [0], [11], [-11]]


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted there")
def test_the_file_may_go_once_it_is_open(litert, tmp_path, is_replaced):
    (path := tmp_path / "model.tflite").write_bytes(scale_and_negate())
    interpreter = litert.Interpreter(str(path))
    path.unlink()
    if is_replaced:
        path.write_bytes(counter_model())
    interpreter.resize_tensor_input(0, [2, 3])
    interpreter.allocate_tensors()
    assert run(interpreter, np.ones((2, 3), "f")).tolist() == [[-1, -10, -100]] * 2
    assert interpreter.get_tensor(1).tolist() == [1, 10, 100]


def test_equal_zero_points_can_be_given_once(litert):
    path = str(model_path("mlperf_kws_int8.tflite"))
    interpreter = litert.Interpreter(path, experimental_compress_quantization_zero_points=True)
    found = [x["quantization_parameters"] for x in interpreter.get_tensor_details()]
    assert {x["zero_points"].size for x in found if x["scales"].size > 1} == {1}


def test_operators_are_listed(litert):
    first, second = litert.Interpreter(model_content=scale_and_negate())._get_ops_details()
    assert (first["op_name"], first["inputs"].tolist()) == ("MUL", [0, 1])
    assert (second["index"], second["result_types"]) == (1, [np.float32])


def test_an_lstm_s_state_can_be_saved_and_restored(litert):
    interpreter = litert.Interpreter(str(model_path("mnist_lstm_float.tflite")))
    interpreter.allocate_tensors()
    (lstm,) = (x for x in interpreter._get_ops_details() if x["op_name"].endswith("LSTM"))
    x = np.random.default_rng(0).random((1, 28, 28), np.float32) / 4
    first = run(interpreter, x)
    saved = {index: interpreter.get_tensor(index) for index in lstm["inputs"][18:20]}
    second = run(interpreter, x)
    interpreter.reset_all_variables()
    for index, values in saved.items():
        assert not interpreter.get_tensor(index).any()
        interpreter.set_tensor(index, values)
    assert not np.allclose(first, second, atol=1e-4)
    np.testing.assert_array_equal(run(interpreter, x), second)


def test_strings_go_in_as_text_or_bytes_and_come_out_as_bytes(litert):
    kind = {"type": schema().TensorType.STRING}
    words, picked = fed([0, 0], fields=kind), computed(shape=(2,), fields=kind)
    data, _ = write_model(Operator("GATHER", [words, constant([1, 0])], [picked]))
    interpreter = litert.Interpreter(model_content=data)
    interpreter.allocate_tensors()
    assert interpreter.get_input_details()[0]["dtype"] is np.bytes_
    for given, first in (np.array(["é", "b"]), "é".encode()), (np.array([b"\xff", b"b"]), b"\xff"):
        assert typed(run(interpreter, given)) == typed(np.array([b"b", first], object))


def test_a_streaming_model_keeps_its_quantized_variables():
    path = str(model_path("today/wake_word_streaming_int8.tflite"))
    modules = (f"{x}.interpreter" for x in ("ai_edge_litert", "armnn_compat.litert"))
    theirs, ours = (importlib.import_module(x).Interpreter(path) for x in modules)
    (port,), generator = theirs.get_input_details(), np.random.default_rng(0)
    frames = generator.integers(-128, 128, (60, *port["shape"]), port["dtype"])
    for interpreter in theirs, ours:
        interpreter.allocate_tensors()
    expected, found = (np.array([run(x, frame) for frame in frames]) for x in (theirs, ours))
    assert len(np.unique(expected)) > 1
    assert steps_apart(found, expected) <= 1
