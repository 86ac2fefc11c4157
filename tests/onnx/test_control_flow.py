"""Branches, loops, sequences and optionals, against ONNX Runtime."""

import os
import signal
import threading

import numpy as np
import pytest

import armnn_core as armnn
from armnn_core.backend import FunctionBackend
from tests.onnx.nested_graphs import ENDLESS, MODELS, branch, feeds_of, file_of
from tests.support.backends import load_on
from tests.support.onnx_models import declared, graph_of, model_of, node, onnx_runtime, random
from tests.support.open_sizes import programs_made

CALLS = [(3, 2), (5, 0), (1, 1), (2, 4), (7, 3), (4, 0), (6, 5)]


@pytest.mark.parametrize("name", MODELS)
def test_one_program_serves_all_sizes_and_counts(backend, name):
    oracle = onnx_runtime(file := file_of(name))
    with programs_made() as programs, load_on(backend, file) as model:
        for feeds in (feeds_of(*call) for call in CALLS):
            for actual, expected in zip(model.run(feeds).values(), oracle(feeds), strict=True):
                np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, strict=True)
    assert programs == [{}]


@pytest.mark.parametrize("name", MODELS)
def test_a_fixed_size_and_count_give_the_same(name):
    for rows, count in (3, 2), (2, 0), (4, 3):
        feeds = feeds_of(rows, count)
        expected = onnx_runtime(file_of(name))(feeds)
        with load_on("CpuRef", file_of(name, rows, count)) as model:
            for actual, wanted in zip(model.run(feeds["x"]).values(), expected, strict=True):
                np.testing.assert_allclose(actual, wanted, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("source", ["sizes", "flags", "numbers"])
def test_conditions_do_not_multiply_programs(source):
    nodes, inputs, x = [node("Size", "x", "size")], [declared("x", ["n"])], "x"
    for bit in range(4):
        if source == "sizes":
            nodes += [node("BitwiseAnd", f"size,bit{bit}", f"in{bit}")]
        else:
            inputs.append(declared(f"in{bit}", [], bool if source == "flags" else np.int64))
        choices = [node("Neg", x, "a")], [node("Add", f"{x},one", "a")]
        nodes += [
            node("Cast", f"in{bit}", f"flag{bit}", to=9),
            branch(f"flag{bit}", x := f"y{bit}", *choices),
        ]
    constants = {"one": np.float32(1), **{f"bit{bit}": 2**bit for bit in range(4)}}
    oracle = onnx_runtime(file := model_of(nodes, inputs, x, constants).SerializeToString())
    with programs_made() as programs, load_on("CpuRef", file) as model:
        for size in range(16):
            feeds = {"x": random(size)}
            for bit, name in enumerate(list(model.inputs)[1:]):
                feeds[name] = np.array(size * (size >> bit & 1), model.inputs[name].dtype)
            np.testing.assert_array_equal(model.run(feeds)[x], oracle(feeds)[0])
    assert len(programs) <= 2


def on_sign(then, otherwise):
    nodes = [node("ReduceSum", "x", "sum"), node("Greater", "sum,zero", "positive")]
    nodes.append(branch("positive", "y", then, otherwise))
    constants = {"zero": np.float32(0), "shape": [7, 7], "axes": [0]}
    return model_of(nodes, [declared("x", [5000])], "y", constants).SerializeToString()


def test_a_faulty_branch_fails_only_when_it_is_taken():
    model = load_on("CpuRef", on_sign([node("Neg", "x", "a")], [node("Reshape", "x,shape", "a")]))
    x = np.ones(5000, np.float32)
    with pytest.raises(armnn.InvalidArgumentException, match=r"cannot become \(7, 7\)"):
        model.run(-x)
    np.testing.assert_array_equal(model.run(x)["y"], -x)


def test_a_rank_that_depends_on_data_is_refused_at_load():
    with pytest.raises(armnn.ParseException, match="differ in more than their sizes"):
        load_on("CpuRef", on_sign([node("Neg", "x", "a")], [node("Unsqueeze", "x,axes", "a")]))


def test_the_limit_ends_an_endless_loop():
    model = load_on("CpuRef", ENDLESS, limits=armnn.Limits(max_iterations=50))
    with pytest.raises(armnn.ArmnnException, match=r"after 50 iterations.*max_iterations"):
        model.run(feeds_of(2, 1))
    assert model.run(feeds_of(2, 0))["y"].shape == (2, 3)


@pytest.fixture
def interruptible():
    """A process that a shell started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_ends_an_endless_loop(backend):
    model = load_on(backend, ENDLESS, limits=armnn.Limits(max_iterations=2**62))
    model.run(feeds_of(2, 0))
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.run(feeds_of(2, 1))
    np.testing.assert_array_equal(model.run(feeds_of(3, 0))["y"], feeds_of(3, 0)["x"])


def test_a_sequence_is_no_operand_of_arithmetic():
    listing, inputs = node("SequenceConstruct", "x", "list"), [declared("x", ["n"])]
    with pytest.raises(armnn.ParseException, match='Neg "y" has the wrong kind of value'):
        load_on("CpuRef", model_of([listing, node("Neg", "list", "y")], inputs).SerializeToString())


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ([node("ImageDecoder", "x", "y")], "ImageDecoder"),
        ([node("Dropout", "x,half,true", "y")], "training mode"),
        ([node("acme.Thing", "x", "y")], "acme.Thing"),
    ],
)
def test_one_exception_for_what_is_unsupported_at_load(nodes, problem):
    constants = {"half": np.float32(0.5), "true": True}
    file = model_of(nodes, [declared("x", ["n", 2])], [declared("y", [1, 2])], constants)
    with pytest.raises(armnn.UnsupportedOperatorException, match=problem) as caught:
        load_on("CpuRef", file.SerializeToString())
    assert isinstance(caught.value, armnn.ParseException)
    assert isinstance(caught.value, armnn.InvalidArgumentException)


def test_what_fits_no_size_fails_at_load():
    file = model_of(
        [node("MatMul", "x,w", "y")], [declared("x", ["n", 2])], "y", {"w": random(3, 3)}
    )
    with pytest.raises(armnn.LayerValidationException, match="do not fit"):
        load_on("CpuRef", file.SerializeToString())


def test_a_layer_that_no_backend_takes_fails_at_load(register):
    negator = register(FunctionBackend("Negator", {"Negate": lambda layer, x: -x}), (1, 1))
    negator.takes_open_sizes = True
    file = model_of([node("Sin", "x", "y")], [declared("x", ["n"])]).SerializeToString()
    with pytest.raises(armnn.UnsupportedOperatorException, match="no backend supports Sin"):
        armnn.load(file, backends="Negator")


def test_a_branch_that_changes_a_rank_beside_an_idle_one_fails_only_when_taken():
    then = graph_of([node("Unsqueeze", "x,zero", "a")], outputs="a")
    otherwise = graph_of([node("Identity", "x", "b")], outputs="b")
    nodes = [
        node("ReduceSum", "x", "total"),
        node("IsNaN", "total", "odd"),
        node("If", "odd", "y", then_branch=then, else_branch=otherwise),
    ]
    proto = model_of(nodes, [declared("x", ["n"])], constants={"zero": [0]})
    with load_on("CpuRef", proto.SerializeToString()) as model:
        assert model.run([1, 2])["y"].tolist() == [1, 2]
        with pytest.raises(armnn.InvalidArgumentException, match="branch that this run takes"):
            model.run([1, np.nan])
