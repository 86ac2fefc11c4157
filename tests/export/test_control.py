"""Branches, loops and sizes from data, as native code. ONNX Runtime says what is right."""

import numpy as np
import pytest

import armnn_core as armnn
from armnn_tools.export import export
from tests.export.libraries import Failure, Native, assert_same_bits, on_linux
from tests.support.loops import BODIES, arrays_for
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

pytestmark = on_linux


def checked(model, folder, calls, **options):
    native = Native(serialized(model), folder, **options)
    python = armnn.load(serialized(model), backends=["CpuAcc"], threads=1)
    for arrays in calls:
        feeds = dict(zip(python.inputs, map(np.asarray, arrays)))
        assert_same_bits(ours := native.run(*arrays), list(python.run(feeds).values()))
        for actual, expected in zip(ours, onnx_runtime(model)(feeds), strict=True):
            assert_same(actual, expected)
    return native


def loop_of(nodes, outputs, shape, results):
    inputs = [declared("i", (), np.int64), declared("go", (), bool), declared("a", shape)]
    return node("Loop", "n,true,x", results, body=graph_of(nodes, inputs, outputs))


COUNT, TRUE = declared("n", (), np.int64), {"true": np.array(True)}


@pytest.mark.parametrize("dtype", [bool, np.int32], ids=["two executables", "one"])
def test_a_branch_whose_results_differ_in_size(tmp_path, dtype):
    twice = graph_of([node("Concat", "x,x", "t", axis=0)], (), "t")
    negated = graph_of([node("Neg", "x", "e")], (), "e")
    nodes = [
        node("Cast", "c", "flag", to=9),
        node("If", "flag", "z", then_branch=twice, else_branch=negated),
        node("Abs", "z", "y"),
    ]
    model = model_of(nodes, [declared("c", (), dtype), declared("x", ("rows", 3))], "y,z,x")
    calls = [(np.array(c, dtype), random(rows, 3)) for c in (True, False) for rows in (1, 9)]
    native = checked(model, tmp_path, calls, max_size=9)
    assert native.exported.outputs[0].max_shape == [18, 3]
    with pytest.raises(
        Failure, match=r'BAD_SIZE: output "y" has room for 100 bytes, but needs 216'
    ):
        native.run(np.array(1, dtype), random(9, 3), room=100)


def test_a_loop_that_collects_and_ends_on_a_condition(tmp_path):
    body = [
        node("Add", "a,x", "b"),
        node("ReduceMax", "b", "most", keepdims=0),
        node("Less", "most,bound", "on"),
        node("Neg", "b", "piece"),
    ]
    loop = loop_of(body, "on,b,piece", (4,), "y,all")
    model = model_of(
        [loop], [COUNT, declared("x", (4,))], "y,all", TRUE | {"bound": np.float32(50)}
    )
    with pytest.raises(armnn.InvalidArgumentException, match=r"depends on the data.*--max-size"):
        export(serialized(model), tmp_path)
    x = np.float32([1, 2, 3, 4])
    native = checked(model, tmp_path, [(1, x), (7, x), (10**12, x)], max_size=20)
    assert [y.shape for y in native.run(0, x)] == [(4,), (0, 4)]
    with pytest.raises(Failure, match=r"OVER_LIMIT.*has not ended after 20 iterations"):
        native.run(21, -x)


def test_a_loop_whose_value_grows_through_a_branch(tmp_path):
    longer = graph_of([node("Concat", "a,x", "t", axis=0)], (), "t")
    scaled = graph_of([node("Add", "a,a", "e")], (), "e")
    body = [
        node("Less", "i,four", "c"),
        node("If", "c", "b", then_branch=longer, else_branch=scaled),
    ]
    loop = loop_of([*body, node("Identity", "go", "on")], "on,b", (None,), "y")
    model = model_of([loop], [COUNT, declared("x", (None,))], "y", TRUE | {"four": np.int64(4)})
    native = checked(model, tmp_path, [(n, random(3)) for n in (0, 1, 4, 9)], max_size=16)
    with pytest.raises(Failure, match=r"OVER_LIMIT.*20; the maximum is 16"):
        native.run(9, random(4))


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_loops_of_many_kinds(tmp_path, name):
    native = Native(data := serialized(BODIES[name]), tmp_path, max_size=40)
    python = armnn.load(data, backends=["CpuAcc"], threads=1)
    for count, rows in (7, 2), (0, 3), (1, 1), (12, 4), (7, 2):
        arrays = arrays_for(name, count, rows).values()
        assert_same_bits(native.run(*arrays), list(python.run(*arrays).values()))


def test_random_numbers_are_fresh_unless_they_have_a_seed(tmp_path):
    nodes = [node("RandomUniformLike", "x", "y"), node("RandomUniformLike", "x", "z", seed=3.0)]
    data, x = serialized(model_of(nodes, [declared("x", (9,))], "y,z")), random(9)
    native, expected = Native(data, tmp_path), armnn.load(data, backends=["CpuAcc"]).run(x)["z"]
    fresh, seeded = zip(*(native.run(x) for _ in range(3)))
    assert len({y.tobytes() for y in fresh}) == 3
    assert_same_bits(seeded, [expected] * 3)


@pytest.mark.slow
def test_sizes_from_data(tmp_path):
    nodes = [
        node("NonZero", "x", "places"),
        node("Slice", "x,start,end", "part"),
        node("ConstantOfShape", "end", "zeros"),
    ]
    inputs = [declared("x", (12,)), *(declared(name, (1,), np.int64) for name in ("start", "end"))]
    x = np.float32([0, 1, 2, 0, 0, 3, 4, 5, 0, 6, 0, 7])
    calls = [
        (x * on, [start], [end])
        for on, start, end in ((1, 2, 9), (0, -5, 50), (1, 7, 0), (1, -(2**30), 3))
    ]
    native = checked(model_of(nodes, inputs, "places,part,zeros"), tmp_path, calls, max_size=50)
    for end, status in (51, "OVER_LIMIT"), (2**62, "OVER_LIMIT|BAD_DATA"), (-1, "BAD_DATA"):
        with pytest.raises(Failure, match=status):
            native.run(x, [0], [end])


def test_a_slice_from_data_needs_no_maximum(tmp_path):
    inputs = [declared("x", (12,)), *(declared(name, (1,), np.int64) for name in ("start", "end"))]
    calls = [(random(12), [a], [b]) for a in (-99, -12, -1, 0, 5, 12) for b in (-13, -2, 0, 7, 999)]
    native = checked(model_of([node("Slice", "x,start,end", "y")], inputs), tmp_path, calls)
    assert native.exported.outputs[0].max_shape == [12]


def test_a_cache_outgrows_its_capacity_and_survives_a_failed_run(tmp_path):
    nodes = [node("Concat", "past,x", "present", axis=1), node("Gather", "present,at", "y", axis=1)]
    inputs = [
        declared("x", (2, "new", 3)),
        declared("at", (2,), int),
        declared("past", (2, "old", 3)),
    ]
    model = serialized(
        model_of(nodes, inputs, [declared("y", (2, 2, 3)), declared("present", (2, None, 3))])
    )
    native = Native(model, tmp_path, state={"past": "present"}, max_size=600)
    for counts in (200, 56, 1, 400), (3,):
        history = np.zeros((2, 0, 3), np.float32)
        for count in counts:
            x = random(2, count, 3, seed=count)
            with pytest.raises(Failure, match="BAD_DATA"):
                native.run(-x, [0, 9999])
            history = np.concatenate([history, x], 1)
            at = [history.shape[1] // 4, -1]
            assert_same_bits(native.run(x, at), [history[:, at]])
        if history.shape[1] > 600:
            with pytest.raises(Failure, match='state "past" has size 657; it may have 0 to 600'):
                native.run(x, at)
        native.reset_state()


@pytest.mark.slow
def test_a_picture_of_any_size_is_pooled_and_resized(tmp_path):
    nodes = [
        node("Conv", "x,w", "c", pads=[1] * 4),
        node("AveragePool", "c", "p", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        node("Resize", "p,,scales", "y", mode="linear"),
    ]
    constants = {"w": random(8, 3, 3, 3), "scales": np.float32([1, 1, 1.5, 2])}
    model = model_of(nodes, [declared("x", (1, 3, "height", "width"))], "y", constants)
    calls = [[random(1, 3, *size)] for size in ((24, 40), (3, 3), (17, 6), (2, 39))]
    checked(model, tmp_path, calls, max_sizes={"height": 24, "width": 40})
