"""Weights are read one at a time, held once, and independent of the file."""

import gc
import itertools
import pickle
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import armnn_core as armnn
from armnn_core import layers
from armnn_core.compiler.parsing import ParseOptions, read_source
from tests.support import litert
from tests.support.backends import load_on
from tests.support.onnx_models import declared, graph_of, model_of, node, random, serialized

MB = 2**20


def traced(function):
    """The result, and the bytes that it holds and that were needed on the way."""
    tracemalloc.start()
    try:
        result = function()
        return result, *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def write_sum(path, storage, terms):
    """A model of x + terms[0] + terms[1] and so on, for an x with an open number of rows."""
    if storage == "tflite":
        total = litert.fed(terms[0], name="x", fields={"shapeSignature": [-1, terms[0].size]})
        operators = []
        for term in terms:
            operators.append(
                litert.Operator("ADD", [total, litert.constant(term)], [total := litert.computed()])
            )
        path.write_bytes(litert.write_model(*operators)[0])
        return
    named = {f"w{i}": term for i, term in enumerate(terms)}
    nodes = [node("Sum", ",".join(["x", *named]), "y")]
    constants = named if storage in ("initializer", "external", "list") else {}
    if storage == "node":
        tensors = {name: numpy_helper.from_array(x) for name, x in named.items()}
        nodes[:0] = [node("Constant", "", name, value=x) for name, x in tensors.items()]
    if storage == "subgraph":
        then = graph_of([node("Sum", ",".join(["x", *named]), "z")], (), "z", named)
        otherwise = graph_of([node("Neg", "x", "n")], (), "n")
        nodes = [node("If", "flag", "y", then_branch=then, else_branch=otherwise)]
        constants = {"flag": True}
    model = model_of(nodes, [declared("x", ["rows", terms[0].size])], "y", constants)
    if storage == "list":
        for tensor in model.graph.initializer:
            tensor.ClearField("raw_data")
            tensor.float_data.extend(named[tensor.name].ravel().tolist())
    onnx.save(model, path, save_as_external_data=storage == "external", location="data")


STORAGES = ["initializer", "list", "node", "subgraph", "external", "tflite"]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.usefixtures("traceable_weights")
def test_reading_takes_the_memory_of_the_weights_once(tmp_path, storage, monkeypatch):
    monkeypatch.setattr("armnn_tflite.flatbuffer._MAX_COPIED_BYTES", MB)
    write_sum(path := tmp_path / "model", storage, [random(1, MB // 8)] * 8)
    read_source(path, ParseOptions())  # The imports.
    _, held, peak = traced(lambda: read_source(path, ParseOptions()))
    assert 4 * MB < held <= peak < 5 * MB


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("mapped", [False, True])
def test_the_file_may_change_after_load(tmp_path, backend, storage, mapped, monkeypatch):
    if mapped:
        monkeypatch.setattr("armnn_tflite.flatbuffer._MAX_COPIED_BYTES", 0)
    terms = [random(1, 2000, seed=seed) for seed in range(3)]
    write_sum(tmp_path / "model", storage, terms)
    gc.disable()  # A file that stayed open until a collection could not be deleted on Windows.
    try:
        model = load_on(backend, tmp_path / "model")
        for path in tmp_path.iterdir():
            path.write_bytes(b"changed")
            path.unlink()
    finally:
        gc.enable()
    for loaded in model, pickle.loads(pickle.dumps(model)):
        for rows in 1, 3:
            (y,) = loaded.run(x := random(rows, 2000)).values()
            np.testing.assert_allclose(y, x + sum(terms), atol=1e-5)


@pytest.mark.parametrize("storage", ["initializer", "node", "subgraph", "tflite"])
def test_a_file_that_ends_within_a_weight_is_refused(tmp_path, storage):
    write_sum(path := tmp_path / "model", storage, [random(1, 20000)])
    with pytest.raises(armnn.ParseException, match="truncated"):
        load_on("CpuRef", path.read_bytes()[:40000])


def test_a_long_list_of_the_wrong_type_is_refused():
    tensor = helper.make_tensor("w", TensorProto.FLOAT, [2000], random(2000))
    tensor.data_type = TensorProto.INT32
    model = model_of([node("Constant", "", "y", value=tensor)])
    with pytest.raises(armnn.ParseException, match="has 0 bytes of data"):
        load_on("CpuRef", serialized(model))


def negations(file_format, values, count):
    if file_format == "onnx":
        nodes = [node("Neg", f"t{i}", f"t{i + 1}") for i in range(count)]
        nodes.append(node("Add", f"x,t{count}", "y"))
        return serialized(model_of(nodes, {"x": values}, "y", {"t0": values}))
    tensors = [litert.constant(values), *(litert.computed() for _ in range(count))]
    operators = [litert.Operator("NEG", [a], [b]) for a, b in itertools.pairwise(tensors)]
    last = litert.Operator("ADD", [litert.fed(values), tensors[-1]], [litert.computed()])
    return litert.write_model(*operators, last)[0]


@pytest.mark.parametrize("file_format", ["onnx", "tflite"])
@pytest.mark.usefixtures("traceable_weights")
def test_folding_keeps_no_intermediate_values(backend, file_format):
    values = random(MB // 4)
    data = negations(file_format, values, 400)
    (y,) = load_on(backend, data).run(values).values()
    np.testing.assert_array_equal(y, 2 * values)
    assert traced(lambda: armnn.parse(data))[2] < 8 * MB


def test_weights_are_not_known_by_their_address(backend):
    base = np.ones((64, 64), np.float32)
    (view := base[:]).flags.writeable = False

    def load():
        network = armnn.Network()
        x = network.input("x", (1, 64))
        network.output("y", network.add(layers.FullyConnected(), x, view))
        return load_on(backend, network)

    first = load()
    base *= 2
    x = np.ones((1, 64), np.float32)
    assert (load().run(x)["y"] == 128).all()
    assert (first.run(x)["y"] == 64).all()
