"""Loops that run as bytecode. ONNX Runtime says what is right, and so does the core."""

import _thread
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_core as armnn
from armnn_core.runtime.control import Repeat
from armnn_neon.backend import CpuAccBackend
from armnn_neon.runtime import control
from tests.support.loops import BODIES, arrays_for, parsed
from tests.support.onnx_models import (
    assert_same,
    declared,
    graph_of,
    model_of,
    node,
    onnx_runtime,
    random,
    serialized,
)

TABLE = np.arange(5000, dtype=np.float32) % 7


def looping(nodes, outputs, results):
    """Its body takes `i`, `go` and the vectors `a` and `b`, and may read `bound` and `table`."""
    scalars = [declared("i", (), np.int64), declared("go", (), bool)]
    body = graph_of(nodes, [*scalars, declared("a", (3,)), declared("b", (3,))], outputs)
    inputs = [
        declared("n", (), np.int64),
        declared("x", (3,)),
        declared("z", (3,)),
        declared("bound", ()),
    ]
    loop = node("Loop", "n,true,x,z", results, body=body)
    return model_of([loop], inputs, results, {"true": np.array(True), "table": TABLE})


def feeds(count, bound=1e9):
    x, z = np.float32([[1, 2, 3], [0, -1, 5]])
    return {"n": np.array(count), "x": x, "z": z, "bound": np.array(bound, np.float32)}


# The next `b` is the earlier `a`, and that is collected too.
SWAPPING = looping(
    [
        node("Gather", "table,i", "t"),
        node("Add", "b,t", "next"),
        node("Identity", "a", "earlier"),
        node("Identity", "a", "seen"),
        node("ReduceMax", "next", "most", keepdims=0),
        node("Less", "most,bound", "on"),
    ],
    "on,next,earlier,seen,most",
    "y0,y1,y2,y3",
)
COUNTING = looping(
    [node("Identity", "go", "on"), node("Add", "a,b", "next"), node("Identity", "b", "same")],
    "on,next,same",
    "y0,y1",
)


@contextmanager
def natively():
    """In this block, the core runs no loop."""
    with mock.patch.object(Repeat, "run", side_effect=AssertionError("the core runs the loop")):
        yield


@pytest.mark.parametrize("model", [SWAPPING, COUNTING], ids=["swapping", "counting"])
@natively()
def test_results_whatever_the_count_and_wherever_the_condition_ends_it(model):
    ours, theirs = armnn.load(serialized(model), backends=["CpuAcc"]), onnx_runtime(model)
    for arrays in [
        *map(feeds, (1, 4, 5, 6, 96, 97, 5000)),
        *(feeds(2**62, x) for x in (9, 11, 900)),
    ]:
        if model is SWAPPING or arrays["n"] <= 5000:
            for actual, expected in zip(ours.run(arrays).values(), theirs(arrays), strict=True):
                assert_same(actual, expected, rtol=0, atol=0)
            assert arrays["x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", BODIES)
def test_a_body_gives_the_bits_that_the_core_gives(name):
    data, theirs = serialized(BODIES[name]), onnx_runtime(BODIES[name])
    ours = armnn.load(data, backends=["CpuAcc"])
    with mock.patch.object(CpuAccBackend, "compile_control", return_value=None):
        (core := armnn.load(data, backends=["CpuAcc"])).run(arrays_for(name, 1, 1))

    @settings(max_examples=25)
    @given(st.integers(0, 12), st.integers(1, 9))
    def check(count, rows):
        arrays = arrays_for(name, count, rows)
        with natively():
            results = list(ours.run(arrays).values())
        assert_same(results, list(core.run(arrays).values()), rtol=0, atol=0)
        if count:  # ONNX Runtime guesses the shapes of what has not been collected.
            assert_same(results, theirs(arrays), atol=1e-3)

    check()


@natively()
def test_iterations_ask_nothing_of_python_while_sizes_stay_the_same():
    model = armnn.load(serialized(BODIES["an inner loop"]), backends=["CpuAcc"])
    model.run(arrays := arrays_for("", 1000, 2))
    with mock.patch.object(control._State, "_answer", side_effect=AssertionError):
        assert model.run(arrays)["all"].shape == (1000, 2, 4)


@natively()
def test_large_values_and_a_batch_in_parts_on_several_threads_at_once():
    body = """p = Conv <pads = [1, 1, 1, 1]> (a, f) q = Relu(p)
        r = Conv <group = 16> (q, g) b = Tanh(r)"""
    weights = {"f": random(16, 16, 3, 3) / 9, "g": random(16, 1, 1, 1)}
    model = parsed(body, "b", "?, 16, 32, 32", **weights)
    ours, theirs = armnn.load(serialized(model), backends=["CpuAcc"]), onnx_runtime(model)
    calls = [arrays_for("", 3, 1) | {"x": random(n, 16, 32, 32)} for n in (67, 1, 40, 67, 2, 33)]
    with ThreadPoolExecutor(2) as pool:
        for results, arrays in zip(pool.map(ours.run, calls), calls):
            assert_same(list(results.values()), theirs(arrays), atol=1e-3)


def test_the_core_runs_a_loop_that_is_profiled_or_draws_random_numbers():
    model, arrays = armnn.load(serialized(BODIES["a value that grows"])), arrays_for("", 7, 2)
    expected = model.run(arrays)["y"]
    assert len(model.profile(arrays).events) >= 7
    assert_same(model.run(arrays)["y"], expected, rtol=0, atol=0)
    drawing = parsed("u = RandomUniformLike <seed = 1.0> (a) b = Add(a, u)", "u")
    assert len(np.unique(armnn.load(serialized(drawing)).run(arrays)["all"])) == 7 * 2 * 4


def test_the_core_takes_over_for_a_size_beyond_64_bits():
    model = parsed(
        "start = Sub(k, i) s = Slice(a, start, end) b = Concat <axis = 0> (s, x)", end=[99]
    )
    ours, theirs = armnn.load(serialized(model), backends=["CpuAcc"]), onnx_runtime(model)
    with mock.patch.object(Repeat, "run", autospec=True, side_effect=Repeat.run) as in_core:
        for start in 1, 2**63 - 1, -(2**63) + 5, 2:
            arrays = arrays_for("", 4, 3) | {"k": np.array([start])}
            assert_same(list(ours.run(arrays).values()), theirs(arrays), rtol=0, atol=0)
    assert 0 < in_core.call_count < 3


@natively()
def test_errors_name_their_cause():
    limits = armnn.Limits(max_tensor_bytes=100_000)
    model = armnn.load(serialized(BODIES["a branch"]), backends=["CpuAcc"], limits=limits)
    with pytest.raises(armnn.GraphValidationException, match="collects is 100016, over the limit"):
        model.run(arrays_for("", 10**6, 1))
    model = armnn.load(serialized(parsed("b = Concat <axis = 0> (a, x)", "b")))
    with pytest.raises(armnn.InvalidArgumentException, match=r"cannot join values of .*4.*6"):
        model.run(arrays_for("", 2, 2))
    model = armnn.load(serialized(parsed("s = Sub(k, i) z = ConstantOfShape(s) b = Neg(a)", "z")))
    with pytest.raises(armnn.InvalidArgumentException, match="cannot be -1"):
        model.run(arrays_for("", 2, 2))


@natively()
def test_ctrl_c_stops_a_loop():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread handles signals")
    limits = armnn.Limits(max_iterations=2**62)
    model = armnn.load(serialized(BODIES["a branch that keeps the value"]), limits=limits)
    expected, timer = model.run(arrays_for("", 9, 2)), threading.Timer(0.05, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.run(arrays_for("", 2**62, 2))
    assert_same(model.run(arrays_for("", 9, 2))["y"], expected["y"], rtol=0, atol=0)


STORED = """
import sys, numpy as np, armnn_core as armnn
from armnn_core.runtime.control import Repeat
del Repeat.run
model = armnn.load(sys.argv[1], backends=["CpuAcc"], cache=sys.argv[2])
np.save(sys.argv[3], model.run(np.array(7), np.array([0]), np.ones((1, 1, 3, 4), "f"))["y"])
print(*sys.modules)
"""


def test_a_stored_loop_needs_no_compiler(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(serialized(BODIES["tables"]))
    arrays = np.array(7), np.array([0]), np.ones((1, 1, 3, 4), np.float32)
    with armnn.load(path, backends=["CpuAcc"], cache=tmp_path / "store") as model:
        expected = model.run(*arrays)["y"]
    command = [sys.executable, "-c", STORED, path, tmp_path / "store", tmp_path / "y.npy"]
    modules = subprocess.check_output(command, text=True).split()
    assert {"numba", "llvmlite", "armnn_neon.bytecode", "armnn_core.compiler"}.isdisjoint(modules)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


@natively()
def test_a_stored_loop_is_compiled_anew_with_its_parts(tmp_path):
    data, arrays = serialized(model := BODIES["a value that grows"]), arrays_for("", 9, 2)
    with armnn.load(data, backends=["CpuAcc"], cache=tmp_path) as first:
        first.run(arrays)
    with (
        mock.patch.object(CpuAccBackend, "restore", return_value=None) as restore,
        mock.patch.object(
            CpuAccBackend,
            "compile_control",
            autospec=True,
            side_effect=CpuAccBackend.compile_control,
        ) as compile_control,
        armnn.load(data, backends=["CpuAcc"], cache=tmp_path) as second,
    ):
        assert_same(list(second.run(arrays).values()), onnx_runtime(model)(arrays))
    assert (restore.called, compile_control.called) == (True, True)


@natively()
def test_a_bad_index_the_limit_and_a_timeout_end_a_loop_and_the_model_still_works():
    model = armnn.load(serialized(SWAPPING), backends=["CpuAcc"])
    with pytest.raises(armnn.InvalidArgumentException, match="index 5000 is out of range"):
        model.run(feeds(6000))
    assert model.run(feeds(20))["y3"].shape == (20,)
    model = armnn.load(serialized(COUNTING), limits=armnn.Limits(max_iterations=1000))
    with pytest.raises(armnn.RuntimeException, match="has not ended after 1000 iterations"):
        model.run(feeds(1001))
    model = armnn.load(serialized(COUNTING), limits=armnn.Limits(max_iterations=2**62))
    with pytest.raises(armnn.CancelledException):
        model.run(feeds(2**62), timeout=0.05)
    assert model.run(feeds(1000))["y0"].tolist() == [1, -998, 5003]
