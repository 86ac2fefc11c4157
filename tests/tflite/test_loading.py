"""Names, signatures, shapes, chosen outputs, state, pickles and unknown operators."""

import io
import pickle
from itertools import pairwise

import numpy as np
import pytest
from flatbuffers import flexbuffers

import armnn_core as armnn
from armnn_core.compiler.parsing import ParseOptions, Scope
from armnn_core.graph.weights import SMALL_BYTES
from armnn_tflite import read_model
from tests.support.backends import load_on
from tests.support.litert import (
    LiteRT,
    ModelWriter,
    Operator,
    computed,
    constant,
    fed,
    options,
    relative_distance,
    variable,
    write_model,
)
from tests.support.models import model_path
from tests.tflite.cases.operands import VALID, random
from tests.tflite.cases.products import operands, window


def load(model, **chosen):
    return load_on("CpuRef", model, **chosen)


def only(outputs):
    (array,) = outputs.values()
    return array


def two_signatures():
    a, b = fed([1.0, 2.0], name="a:0"), fed([10.0, 20.0], name="b:0")
    writer = ModelWriter()
    subtract = Operator("SUB", [b, a], [computed(name="call:0")])
    writer.subgraph([subtract], signature="subtract", names=["minuend", "another", "difference"])
    writer.subgraph([Operator("NEG", [a], [computed()])], signature="negate", names=["x", "minus"])
    return writer


def test_signature_names_come_in_graph_order_and_tensor_names_work_too():
    writer = two_signatures()
    writer.model.signatureDefs[0].inputs.reverse()
    model = load(writer.to_bytes())
    assert list(model.inputs) == ["minuend", "another"]
    for feed in {"minuend": [5, 7], "another": [1, 2]}, {"a:0": [1, 2], "b:0": [5, 7]}:
        assert model.run(feed)["difference"].tolist() == [4, 5]
    assert list(load(writer.to_bytes(), outputs=["call:0", "difference"]).outputs) == [
        "call:0",
        "difference",
    ]


def test_a_signature_picks_its_subgraph():
    data = two_signatures().to_bytes()
    assert load(data, signature="negate").run({"x": [1, 2]})["minus"].tolist() == [-1, -2]
    with pytest.raises(armnn.InvalidArgumentException, match='"add"; it has "subtract", "negate"'):
        load(data, signature="add")


def test_missing_and_repeated_names_become_unique():
    a, b = fed([1.0], name="x"), fed([2.0], name="x")
    total, product = computed(fields={"name": None}), computed(fields={"name": None})
    operators = Operator("ADD", [a, b], [total]), Operator("MUL", [a, b], [product])
    data, feeds = write_model(*operators, outputs=[total, product])
    model = load(data)
    assert list(model.inputs) == ["x", "x_1"]
    assert model.run(*feeds) == {"tensor_2": [3], "tensor_3": [2]}


def test_inputs_and_constants_may_be_outputs(backend):
    x, two = fed([1.0, 5.0]), constant(2.0)
    data, feeds = write_model(Operator("MUL", [x, two], [y := computed()]), outputs=[x, two, y])
    results = load_on(backend, data).run(*feeds).values()
    assert [array.tolist() for array in results] == [[1, 5], 2, [2, 10]]


@pytest.mark.parametrize("name", ["mlperf_resnet8_float.tflite", "ds_cnn_kws_int16x8.tflite"])
def test_an_open_batch_takes_any_size(name, backend):
    model, oracle = load_on(backend, model_path(name)), LiteRT(model_path(name).read_bytes())
    (info,) = model.inputs.values()
    assert info.shape[0] is None
    for batch in 3, 1, 3:
        x = info.quantize(np.random.default_rng(batch).uniform(-9, 9, (batch, *info.shape[1:])))
        (expected,) = oracle.run(x)
        assert relative_distance(only(model.run(x)), expected) < (
            0.05 if info.quantization else 1e-4
        )


def test_input_shapes_changes_the_size_of_an_image():
    path, x = model_path("blazeface_fp16.tflite"), random((1, 96, 160, 3), low=-1, high=1).data
    model = load(path, input_shapes={"input": x.shape})
    for actual, expected in zip(model.run(x).values(), LiteRT(path.read_bytes()).run(x)):
        assert actual.shape == expected.shape
        assert relative_distance(actual, expected) < 1e-4


@pytest.mark.parametrize("name", ["mobilenet_v2_224_uint8.tflite", "mnist_lstm_float.tflite"])
def test_a_fixed_reshape_and_state_follow_a_new_batch(name):
    single = load(model_path(name))
    ((input_name, info),) = single.inputs.items()
    x = info.quantize(np.random.default_rng(0).uniform(0, 1, (2, *info.shape[1:])))
    together = only(load(model_path(name), input_shapes={input_name: x.shape}).run(x))
    for row in range(2):
        single.reset_state()
        np.testing.assert_allclose(together[row], only(single.run(x[row : row + 1]))[0], atol=1e-6)


def test_a_reshape_that_does_not_start_with_the_batch_stays_fixed():
    data, _ = write_model(Operator("RESHAPE", [random((1, 6)), [2, 3]], [computed(name="y")]))
    with pytest.raises(armnn.LayerValidationException, match=r'RESHAPE "y".*\(2, 6\).*\(2, 3\)'):
        load(data, input_shapes={"t0": (2, 6)})


def test_an_open_image_loads_although_the_suggested_size_is_too_small():
    x, weights, bias, y = operands("float", (1, 1, 1, 3), (4, 3, 3, 3), 0)
    x = x.but(fields={"shapeSignature": [1, -1, -1, 3]})
    data, _ = write_model(
        Operator("CONV_2D", [x, weights, bias], [y], window("Conv2D", VALID, (1, 1)))
    )
    model, image = load(data), random((1, 5, 8, 3)).data
    assert model.inputs["t0"].shape == (1, None, None, 3)
    assert relative_distance(only(model.run(image)), *LiteRT(data).run(image)) < 1e-5


def test_shape_arithmetic_is_done_at_load():
    x = random((2, 3, 4)).but(fields={"shapeSignature": [-1, -1, 4]})
    shape, rows, target = (computed("int32") for _ in range(3))
    data, _ = write_model(
        Operator("SHAPE", [x], [shape]),
        Operator(
            "STRIDED_SLICE",
            [shape, [1], [2], [1]],
            [rows],
            options("StridedSlice", shrinkAxisMask=1),
        ),
        Operator("PACK", [rows, -1], [target], options("Pack", valuesCount=2)),
        Operator("RESHAPE", [x, target], [computed()]),
    )
    assert only(load(data).run(np.zeros((5, 7, 4), np.float32))).shape == (7, 20)
    assert [layer.type for layer in armnn.parse(data).layers] == ["Reshape"]


def test_any_tensor_can_be_an_output(backend):
    path = model_path("mlperf_resnet8_float.tflite")
    names = list(dict.fromkeys(layer.name for layer in armnn.parse(path).layers))[::-4]
    oracle, x = LiteRT(path.read_bytes(), keep_tensors=True), random((1, 32, 32, 3)).data
    oracle.run(x)
    indices = {
        tensor["name"]: tensor["index"] for tensor in oracle.interpreter.get_tensor_details()
    }
    results = load_on(backend, path, outputs=names).run(x)
    assert list(results) == names
    for name, actual in results.items():
        assert relative_distance(actual, oracle.tensor(indices[name])) < 1e-4


def test_outputs_can_stop_before_an_unsupported_operator():
    middle = computed(name="features")
    data, feeds = write_model(
        Operator("NEG", [fed([1.0])], [middle]), Operator("STABLEHLO_WHILE", [middle], [computed()])
    )
    assert load(data, outputs="features").run(*feeds) == {"features": [-1]}
    with pytest.raises(armnn.InvalidArgumentException, match='did you mean "features"'):
        load(data, outputs="feature")


def test_state_is_kept_until_it_is_reset_and_is_not_pickled(backend):
    path, x = model_path("mnist_lstm_float.tflite"), random((1, 28, 28), low=0, high=0.3).data
    model, oracle = load_on(backend, path), LiteRT(path.read_bytes())
    first, second = (only(model.run(x)) for _ in range(2))
    assert relative_distance(first, second) > 0.01
    assert relative_distance(first, *oracle.run(x)) < 1e-4
    assert relative_distance(second, *oracle.run(x)) < 1e-4
    with pickle.loads(pickle.dumps(model)) as twin:
        np.testing.assert_array_equal(only(twin.run(x)), first)
    model.reset_state()
    np.testing.assert_array_equal(only(model.run(x)), first)


def test_operators_that_share_state_all_run():
    state, one, zero = variable((1, 1)), constant([[1.0]]), constant([0.0])
    first, unused = computed(), computed()
    inputs = [fed([[1.0]]), one, one, zero, state]
    steps = (Operator("RNN", inputs, [y], options("RNN")) for y in (first, unused))
    data, feeds = write_model(*steps, outputs=[first])
    model = load(data)
    assert [only(model.run(*feeds)).item() for _ in range(3)] == [1, 3, 5]


def test_a_pickle_keeps_the_signature_and_the_outputs():
    model = load(two_signatures().to_bytes(), signature="negate", outputs=["x", "minus"])
    with pickle.loads(pickle.dumps(model)) as twin:
        assert [x.tolist() for x in twin.run([1, 2]).values()] == [[1, 2], [-1, -2]]


def weights_of(source, batch):
    shapes = {name: (batch, *info.shape[1:]) for name, info in source.inputs.items()}
    network = source.build(shapes, {}, Scope())
    return [layer.inputs[1].data for layer in network.layers if "Convolution" in layer.type]


def test_converted_weights_are_shared_between_builds():
    source = read_model(
        io.BytesIO(model_path("blazeface_fp16.tflite").read_bytes()), ParseOptions()
    )
    large = 2 * SMALL_BYTES  # In float16 too.
    first, second = ([x for x in weights_of(source, n) if x.nbytes > large] for n in (1, 2))
    assert first
    assert all(np.shares_memory(a, b) for a, b in zip(first, second, strict=True))


def test_buffers_may_follow_the_flatbuffer():
    addend = constant([10.0, 20.0])
    writer = ModelWriter().subgraph([Operator("ADD", [fed([1.0, 2.0]), addend], [computed()])])
    vars(writer.model.buffers[1]).update(data=None, offset=4096, size=8)
    data = writer.to_bytes().ljust(4096, b"\0") + addend.data.tobytes()
    assert only(load(data).run(*writer.feeds)).tolist() == [11, 22]


def test_bfloat16_weights_are_widened():
    halves = np.uint16([0x3FC0, 0xC020]).tobytes()
    weights = constant([0.0, 0.0], stored=halves, fields={"type": 18})
    data, feeds = write_model(Operator("ADD", [fed([1.0, 1.0]), weights], [computed()]))
    assert only(load(data).run(*feeds)).tolist() == [2.5, -1.5]


def test_a_channel_with_the_scale_zero_gives_zero(backend):
    x, weights, bias, y = operands("int8", (1, 3, 3, 2), (3, 1, 1, 2), 0)
    weights, bias = (z.but(scale=z.scale * [1, 0, 1]) for z in (weights, bias))
    chosen = window("Conv2D", VALID, (1, 1))
    data, feeds = write_model(Operator("CONV_2D", [x, weights, bias], [y], chosen))
    assert np.all(only(load_on(backend, data).run(*feeds))[..., 1] == y.zero_point)


def test_an_edge_tpu_model_is_refused_with_the_name_of_its_operator(backend):
    with pytest.raises(armnn.InvalidArgumentException, match="edgetpu-custom-op"):
        load_on(backend, model_path("unsupported_edgetpu.tflite"))


PLUGIN = """
import numpy as np
from armnn_core.backend import FunctionBackend, LayerSupportBase

class Support(LayerSupportBase):
    def is_stand_in_supported(self, layer):
        return layer.descriptor.operator == "edgetpu-custom-op"

def split(layer, *parts):
    assert len(layer.descriptor.attributes["custom_options"]) > 50_000
    joined = np.concatenate(parts, axis=3)
    return tuple(np.split(joined, np.cumsum([x.shape[3] for x in layer.outputs[:-1]]), axis=3))

def GetBackendId(): return "Coral"
def GetVersion(): return (1, 0)
def BackendFactory(): return FunctionBackend("Coral", {"StandIn": split}, layer_support=Support())
"""


def test_a_plugin_can_claim_the_edge_tpu_operator(tmp_path):
    (tmp_path / "coral_backend.py").write_text(PLUGIN)
    path = model_path("unsupported_edgetpu.tflite")
    with armnn.load(path, backends=["Coral", "CpuRef"], dynamic_backends_path=tmp_path) as model:
        assert [(p.type, p.backend) for p in model.placement] == [("StandIn", "Coral")]
        parts = [random(info.shape, "uint8").data for info in model.inputs.values()]
        results = model.run(*parts)
    network = armnn.parse(path)
    names = {tensor: name for name, tensor in network.outputs.items()}
    pieces = [results[names[tensor]] for tensor in network.layers[0].outputs]
    np.testing.assert_array_equal(np.concatenate(pieces, 3), np.concatenate(parts, 3))


@pytest.mark.parametrize(
    ("name", "chosen", "attributes"),
    [
        (
            "Mish",
            bytes(flexbuffers.Dumps({"gain": 2, "mode": "fast"})),
            {"gain": 2, "mode": "fast"},
        ),
        ("Opaque", b"\xff\x01\x02", {"custom_options": b"\xff\x01\x02"}),
        ("MULTINOMIAL", options("Random", seed=5, seed2=6), {"seed": 5, "seed2": 6}),
    ],
)
def test_unknown_operators_keep_their_name_and_attributes(name, chosen, attributes):
    data, _ = write_model(Operator(name, [fed([1.0]), None], [computed(shape=(7,))], chosen))
    (layer,) = armnn.parse(data).layers
    assert (layer.type, layer.descriptor.operator, layer.output.shape) == ("StandIn", name, (7,))
    assert attributes.items() <= layer.descriptor.attributes.items()
    with pytest.raises(
        armnn.ParseException, match=r"known for an input of shape \(1,\), not \(2,\)"
    ):
        armnn.parse(data, input_shapes={"t0": (2,)})


def test_a_custom_operator_is_not_the_builtin_of_the_same_name():
    writer = ModelWriter().subgraph([Operator("Custom", [fed([1.0])], [computed(shape=(1,))])])
    writer.model.operatorCodes[0].customCode = "NEG"
    assert [layer.type for layer in armnn.parse(writer.to_bytes()).layers] == ["StandIn"]


def composite(x, y, subgraph):
    chosen = options(
        "StableHLOComposite", name="f", decompositionSubgraphIndex=subgraph, compositeAttributes=[0]
    )
    return Operator("STABLEHLO_COMPOSITE", [x], [y], chosen)


def test_composites_run_as_the_subgraphs_that_define_them():
    x = random((3, 5))
    y, z = x.like(x.shape), x.like(x.shape)
    writer = ModelWriter().subgraph([composite(x, y, 1), composite(y, z, 1)])
    writer.subgraph([composite(x, y, 2), Operator("ADD", [x, y], [z])])
    data = writer.subgraph([Operator("MUL", [x, 0.5], [y])]).to_bytes()
    np.testing.assert_array_equal(
        only(load(data).run(x.data)), *LiteRT(data, "builtin").run(x.data)
    )


def test_a_composite_that_contains_itself_is_refused():
    data, _ = write_model(composite(fed([1.0]), computed(), 0))
    with pytest.raises(armnn.GraphValidationException, match="max_nesting"):
        armnn.parse(data)


def test_a_long_chain_needs_no_recursion():
    tensors = [fed([0.0]), *(computed() for _ in range(3000))]
    one = constant(1.0)
    data, feeds = write_model(*(Operator("ADD", [x, one], [y]) for x, y in pairwise(tensors)))
    assert only(load(data).run(*feeds)).tolist() == [3000]
