"""Loops whose iterations run in one native call. ONNX Runtime says what is right."""

from unittest import mock

import numpy as np
import pytest

import armnn_core as armnn
from armnn_neon.runtime.workload import NativeWorkload
from tests.support.onnx_models import (
    assert_same,
    declared,
    graph_of,
    model_of,
    node,
    onnx_runtime,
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


@pytest.mark.parametrize("model", [SWAPPING, COUNTING], ids=["swapping", "counting"])
def test_results_whatever_the_count_and_wherever_the_condition_ends_it(model):
    ours, theirs = armnn.load(serialized(model), backends=["CpuAcc"]), onnx_runtime(model)
    for given in [
        *map(feeds, (1, 4, 5, 6, 96, 97, 5000)),
        *(feeds(2**62, x) for x in (9, 11, 900)),
    ]:
        if model is SWAPPING or given["n"] <= 5000:
            for actual, expected in zip(ours.run(given).values(), theirs(given), strict=True):
                assert_same(actual, expected, rtol=0, atol=0)
            assert given["x"].tolist() == [1, 2, 3]


def test_many_iterations_take_few_calls():
    model = armnn.load(serialized(COUNTING))
    with mock.patch.object(
        NativeWorkload, "run", autospec=True, side_effect=NativeWorkload.run
    ) as run:
        assert model.run(feeds(10_000))["y0"].tolist() == [1, -9998, 50003]
    assert 0 < run.call_count < 12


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
