"""Each test runs against ONNX Runtime itself and against ours, and expects the same of both."""

import importlib
import queue
import threading

import numpy as np
import onnx
import pytest

from tests.compat.differential import typed
from tests.support.models import model_names, model_path
from tests.support.onnx_models import declared, distance, graph_of, model_of, node, one_node, random

X = random(2, 4, 3)


def two_outputs():
    shape = ["batch", None, 3]
    nodes = [node("Add", "x,w", "sum"), node("Neg", "sum", "negated")]
    outputs = [declared("sum", shape), declared("negated", shape)]
    return model_of(nodes, [declared("x", shape)], outputs, {"w": np.float32([1, 2, 3])})


@pytest.fixture
def session(ort):
    return ort.InferenceSession(two_outputs().SerializeToString())


def assert_same(found, *expected):
    assert type(found) is list
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


SUM = X + np.float32([1, 2, 3])


def test_inputs_and_outputs_have_the_file_s_dimension_names(session):
    described = [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]
    assert described == [(x, "tensor(float)", ["batch", None, 3]) for x in ("x", "sum", "negated")]
    assert session.get_overridable_initializers() == []


@pytest.mark.parametrize(
    ("dtype", "name"),
    [("f2", "float16"), ("f8", "double"), ("i8", "int64"), ("u1", "uint8"), ("?", "bool")],
)
def test_types_have_onnx_s_names(ort, dtype, name):
    x = np.ones(2, dtype)
    model = model_of([node("Identity", "x", "y")], {"x": x}, [declared("y", [2], dtype)])
    session = ort.InferenceSession(model.SerializeToString())
    assert {x.type for x in session.get_inputs() + session.get_outputs()} == {f"tensor({name})"}
    assert_same(session.run(None, {"x": x}), x)
    assert ort.OrtValue.ortvalue_from_numpy(x).data_type() == f"tensor({name})"


def test_metadata(ort, session):
    model = two_outputs()
    model.producer_name, model.domain, model.model_version = "me", "org.example", 7
    model.doc_string, model.graph.doc_string = "A model", "A graph"
    onnx.helper.set_model_props(model, {"character": "a\nb\n层", "description": "Another"})
    meta = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert meta.custom_metadata_map == {"character": "a\nb\n层", "description": "Another"}
    assert (meta.producer_name, meta.domain, meta.version) == ("me", "org.example", 7)
    assert (meta.graph_name, meta.description) == ("graph", "A model")
    assert meta.graph_description == "A graph"
    assert session.get_modelmeta().version == 2**63 - 1


def test_outputs_come_in_the_order_asked_for(ort, session):
    for names in None, []:
        assert_same(session.run(names, {"x": X}), SUM, -SUM)
    assert_same(session.run(["negated", "sum"], {"x": X}), -SUM, SUM)
    for x in X.tolist(), np.asfortranarray(X), ort.OrtValue.ortvalue_from_numpy(X):
        assert_same(session.run(["sum"], {"x": x}), SUM)
    assert_same(session.run(["sum"], input_feed={"x": X[:1, :2]}), SUM[:1, :2])


def test_a_real_model_from_a_path(ort):
    import onnxruntime

    path, feed = model_path("mnist_cnn_float.onnx"), {"Input3": random(1, 1, 28, 28)}
    (expected,) = onnxruntime.InferenceSession(path).run(None, feed)
    for given in path, str(path):
        session = ort.InferenceSession(given, providers=ort.get_available_providers()[-1:])
        assert [(x.name, x.shape) for x in session.get_outputs()] == [("Plus214_Output_0", [1, 10])]
        assert distance(*session.run(None, feed), expected) <= 1e-4


@pytest.mark.parametrize(
    ("names", "feed", "error"),
    [
        (None, {}, ValueError),
        ("sum", {"x": X}, TypeError),
        (None, {"x": 1.0}, RuntimeError),
        (["other"], {"x": X}, "InvalidArgument"),
        (None, {"x": X, "other": X}, "InvalidArgument"),
        (None, {"x": X.astype(np.float64)}, "InvalidArgument"),
        (None, {"x": X[0]}, "InvalidArgument"),
        (None, {"x": X[..., :2]}, "InvalidArgument"),
    ],
)
def test_a_bad_call(session, errors, names, feed, error):
    kind = getattr(errors, error) if isinstance(error, str) else error
    with pytest.raises(kind) as caught:
        session.run(names, feed)
    assert caught.type is kind


def test_faults_inside_a_run(ort, errors):
    model, feed = one_node("Gather", X, np.int64([7]))
    with pytest.raises(errors.InvalidArgument):
        ort.InferenceSession(model).run(None, feed)
    model = model_of([node("Add", "a,b", "y")], [declared("a", ["m"]), declared("b", ["n"])])
    with pytest.raises(errors.Fail):
        ort.InferenceSession(model.SerializeToString()).run(None, {"a": X[0, 0], "b": X[0, :, 0]})


def test_a_bad_model(ort, errors, tmp_path):
    for model, error in [
        (tmp_path / "missing.onnx", errors.NoSuchFile),
        (b"", errors.InvalidArgument),
        (b"abc", errors.InvalidProtobuf),
        (two_outputs().SerializeToString()[:-9], errors.InvalidProtobuf),
        (model_path("mlperf_ad_int8.tflite"), errors.InvalidProtobuf),
        (one_node("org.example.Mine", X)[0], errors.Fail),
        (3, TypeError),
    ]:
        with pytest.raises(error):
            ort.InferenceSession(model)


def test_options_are_accepted_and_read_back(ort):
    options = ort.SessionOptions()
    assert (options.intra_op_num_threads, options.enable_cpu_mem_arena) == (0, True)
    assert int(options.graph_optimization_level) == 99
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    session = ort.InferenceSession(two_outputs().SerializeToString(), sess_options=options)
    kept = session.get_session_options()
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert (kept.intra_op_num_threads, kept.enable_mem_pattern) == (1, False)
    assert session.get_inputs()[0].shape == [2, None, 3]
    assert_same(session.run(["sum"], {"x": X}), SUM)
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("other")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_run_options(ort, errors, session):
    options = ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    assert_same(session.run(["sum"], {"x": X}, options), SUM)
    options.terminate = True
    with pytest.raises(errors.Fail):
        session.run(None, {"x": X}, options)


def test_a_missing_provider_gives_way_to_the_cpu(ort):
    providers = [("CANNExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CANNExecutionProvider"):
        session = ort.InferenceSession(two_outputs().SerializeToString(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.set_providers(["CPUExecutionProvider"], [{"arena_extend_strategy": "kSameAsRequested"}])
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert_same(session.run(["sum"], {"x": X}), SUM)
    assert ort.get_device() == "CPU"


def test_a_value_shares_its_array(ort, session):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.element_type(), value.device_name()) == ([2, 4, 3], 1, "cpu")
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, array.nbytes)
    value.update_inplace(2 * X)
    assert_same([array, value.numpy(), np.from_dlpack(value)], *[2 * X] * 3)
    (result,) = session.run_with_ort_values(["sum"], {"x": value})
    assert_same([result.numpy()], 2 * X + np.float32([1, 2, 3]))
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_bound_buffers_are_read_and_filled_on_each_run(ort, session):
    x, y, binding = np.zeros_like(X), np.zeros_like(X), session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("negated", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    x[...] = X
    session.run_with_iobinding(binding)
    assert_same([y], -SUM)
    assert_same(binding.copy_outputs_to_cpu(), -SUM, SUM)
    assert_same([value.numpy() for value in binding.get_outputs()], -SUM, SUM)

    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:1])
    target = ort.OrtValue.ortvalue_from_shape_and_type([1, 4, 3], np.float32)
    binding.bind_ortvalue_output("sum", target)
    session.run_with_iobinding(binding)
    assert_same([target.numpy()], SUM[:1])


def test_a_bad_binding(ort, session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("other", X)
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(np.zeros((1, 4, 3), "f")))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_run_async_calls_back_with_outputs_or_a_message(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(two_outputs().SerializeToString(), options)
    for x in X, X[0]:
        session.run_async(["sum"], {"x": x}, lambda *arguments: calls.put(arguments), "mine")
        outputs, user_data, message = calls.get(timeout=60)
        assert (user_data, bool(message)) == ("mine", x is not X)
        assert_same(outputs, *[SUM] * (x is X))


def test_an_input_with_a_default_and_one_without_a_rank(ort):
    inputs, default = [declared("x", None), declared("w", [3])], np.float32([1, 2, 3])
    model = model_of([node("Add", "x,w", "y")], inputs, [declared("y", None)], {"w": default})
    session = ort.InferenceSession(model.SerializeToString())
    assert [(x.name, x.shape) for x in session.get_inputs()] == [("x", [])]
    assert [(x.name, x.shape) for x in session.get_overridable_initializers()] == [("w", [3])]
    assert_same(session.run(None, {"x": X}), SUM)
    assert_same(session.run(None, {"x": X[0], "w": 0 * default}), X[0])


@pytest.mark.parametrize("name", [*model_names("*.onnx"), "today/tiny_llama/optimum/model.onnx"])
def test_real_models_are_described_as_onnx_runtime_describes_them(name, monkeypatch):
    monkeypatch.setenv("ARMNN_COMPAT_BACKENDS", "CpuRef")
    modules = map(importlib.import_module, ("onnxruntime", "armnn_compat.onnxruntime"))
    theirs, ours = (
        [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]
        for session in (module.InferenceSession(model_path(name)) for module in modules)
    )
    assert ours == theirs


def test_an_output_that_is_listed_twice_comes_twice(ort):
    model = two_outputs()
    model.graph.output.insert(1, model.graph.output[0])
    session = ort.InferenceSession(model.SerializeToString())
    assert [x.name for x in session.get_outputs()] == ["sum", "sum", "negated"]
    assert_same(session.run(None, {"x": X}), SUM, SUM, -SUM)


@pytest.mark.parametrize(("first", "product"), [("batch", "batch"), (None, None), (5, 5)])
def test_shapes_and_types_that_the_file_leaves_out_are_inferred(ort, first, product):
    nodes = [node("MatMul", "x,w", "y"), node("ArgMax", "y", "z"), node("NonZero", "y", "where")]
    model = model_of(nodes, [declared("x", [first, 3])], "y,z,where", {"w": random(3, 2000)})
    outputs = ort.InferenceSession(model.SerializeToString()).get_outputs()
    assert [(x.type, x.shape) for x in outputs] == [
        ("tensor(float)", [product, 2000]),
        ("tensor(int64)", [1, 2000]),
        ("tensor(int64)", [2, None]),
    ]


def test_a_declared_scalar_takes_any_shape_and_none_takes_a_default(ort):
    inputs = [declared("x", []), declared("w", [])]
    model = model_of([node("Add", "x,w", "y")], inputs, [declared("y", [])], {"w": np.float32(1)})
    session = ort.InferenceSession(model.SerializeToString())
    for x in np.array(2, "f"), np.float32([2]), X, np.array(3, "f"):
        assert_same(session.run(None, {"x": x, "w": None}), x + 1)


def test_a_binding_gives_its_latest_buffer_and_belongs_to_one_session(ort, session):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(buffer := 0 * X))
    assert [x.data_ptr() for x in binding.get_outputs()] == [buffer.ctypes.data]
    with pytest.raises(ValueError):
        ort.InferenceSession(two_outputs().SerializeToString()).run_with_iobinding(binding)


def test_a_subclass_has_the_private_attributes_and_room_for_its_own(ort):
    class Wrapped(ort.InferenceSession):
        def __init__(self, model):
            super().__init__(model, providers=["CPUExecutionProvider"])
            self._model = self._options = self._source = "mine"

    session = Wrapped(two_outputs().SerializeToString())
    assert session._providers == ["CPUExecutionProvider"]
    assert session._provider_options == {"CPUExecutionProvider": {}}
    assert (session._model_path, session._inputs_meta[0].name) == (None, "x")
    assert_same(session._sess.run(["sum"], {"x": X}, None), SUM)


def test_strings_sequences_maps_and_optionals(ort):
    floats = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2])
    inputs = [
        onnx.helper.make_tensor_value_info("words", onnx.TensorProto.STRING, [None]),
        onnx.helper.make_value_info("items", onnx.helper.make_sequence_type_proto(floats)),
        onnx.helper.make_value_info("maybe", onnx.helper.make_optional_type_proto(floats)),
        declared("scores", [None, 2]),
    ]
    nodes = [
        node("StringConcat", "words,words", "twice"),
        node("SequenceErase", "items", "fewer"),
        node("OptionalHasElement", "maybe", "has"),
        node("ai.onnx.ml.ZipMap", "scores", "zipped", classlabels_int64s=[3, 4]),
    ]
    model = model_of(nodes, inputs, "twice,fewer,has,zipped")
    session = ort.InferenceSession(model.SerializeToString())
    assert [(x.type, x.shape) for x in session.get_inputs()[:3] + session.get_outputs()] == [
        ("tensor(string)", [None]),
        ("seq(tensor(float))", []),
        ("optional(tensor(float))", [2]),
        ("tensor(string)", [None]),
        ("seq(tensor(float))", []),
        ("tensor(bool)", []),
        ("seq(map(int64,tensor(float)))", []),
    ]
    x = np.float32([1, 2])
    for words, more in (
        (["é"], {}),
        (np.array(["é"]), {"maybe": x}),
        (np.array(["é"], "O"), {"maybe": None}),
    ):
        found = session.run(None, {"words": words, "items": [x, -x], "scores": x[None], **more})
        has = np.array(more.get("maybe") is not None)
        assert typed(found) == typed([np.array(["éé"], object), [x], has, [{3: 1.0, 4: 2.0}]])


def test_a_description_is_not_changed_through_what_it_gave(session):
    session.get_inputs()[0].shape[0] = 1
    session.get_modelmeta().custom_metadata_map["mine"] = ""
    assert session.get_inputs()[0].shape == ["batch", None, 3]
    assert session.get_modelmeta().custom_metadata_map == {}


def test_bfloat16_goes_in_and_out_as_values(ort):
    kind = onnx.TensorProto.BFLOAT16
    inputs = [onnx.helper.make_tensor_value_info("x", kind, [2])]
    nodes = [
        node("Cast", "x", "wide", to=1),
        node("Neg", "wide", "z"),
        node("Cast", "z", "y", to=kind),
    ]
    session = ort.InferenceSession(model_of(nodes, inputs).SerializeToString())
    assert {x.type for x in session.get_inputs() + session.get_outputs()} == {"tensor(bfloat16)"}
    bits, result, binding = np.uint16([0x3F80, 0xC000]), np.zeros(2, "u2"), session.io_binding()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, kind))
    binding.bind_output("y", "cpu", 0, kind, [2], result.ctypes.data)
    session.run_with_iobinding(binding)
    assert result.tolist() == [0xBF80, 0x4000]
    assert [(x.data_type(), x.element_type()) for x in binding.get_outputs()] == [
        ("tensor(bfloat16)", kind)
    ]


def test_terminate_stops_a_run_that_has_begun(ort, errors):
    carried = [declared("i", [], "i8"), declared("go", [], "?"), declared("a", [1])]
    nodes = [node("Identity", "go", "on"), node("Neg", "a", "b")]
    body = graph_of(nodes, carried, [declared("on", [], "?"), declared("b", [1])])
    feed = {"count": np.array(2), "x": np.float32([1])}
    model = model_of([node("Loop", "count,,x", "y", body=body)], feed)
    session, options = ort.InferenceSession(model.SerializeToString()), ort.RunOptions()
    assert_same(session.run(None, feed, options), feed["x"])
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail):
        session.run(None, feed | {"count": np.array(2**62)}, options)
    options.terminate = False
    assert_same(session.run(None, feed, options), feed["x"])


def test_the_example_of_onnx_runtime_s_manual(ort):
    from onnxruntime.datasets import get_example

    session = ort.InferenceSession(get_example("logreg_iris.onnx"))
    labels, scores = session.run(None, {"float_input": np.float32([[1, 2]] * 3)})
    assert labels.tolist() == [0, 0, 0]
    assert scores == [pytest.approx({0: 0.9505998, 1: 0.02783414, 2: 0.02156606}, rel=1e-4)] * 3
