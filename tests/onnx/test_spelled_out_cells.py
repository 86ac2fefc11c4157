"""A Scan or a Loop whose body is an LSTM or a GRU becomes that layer. Others are unrolled."""

import numpy as np
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.onnx_models import declared, graph_of, model_of, node, onnx_runtime, random
from tests.support.open_sizes import programs_made

FEATURES, CELLS = 3, 4

# Each computes "h2" and "c2" from "row", "h" and "c".
LSTM = [
    node("Gemm", "row,W4,B4", "a", transB=1),
    node("MatMul", "h,R4", "b"),
    node("Add", "a,b", "sums"),
    node("Split", "sums", "i,f,g,o", axis=1, num_outputs=4),
    *(node("Sigmoid", gate, f"s{gate}") for gate in "ifo"),
    node("Tanh", "g", "tg"),
    node("Mul", "sf,c", "kept"),
    node("Mul", "si,tg", "admitted"),
    node("Add", "kept,admitted", "c2"),
    node("Tanh", "c2", "tc"),
    node("Mul", "so,tc", "h2"),
]
GRU = [
    node("Gemm", "row,W3,B3", "a", transB=1),
    node("Gemm", "h,R3,B3", "b"),
    *(node("Split", x, f"r{x},z{x},n{x}", axis=1, num_outputs=3) for x in "ab"),
    *(node("Add", f"{gate}a,{gate}b", gate) for gate in "rz"),
    *(node("Sigmoid", gate, f"s{gate}") for gate in "rz"),
    node("Mul", "sr,nb", "recalled"),
    node("Add", "na,recalled", "n"),
    node("Tanh", "n", "tn"),
    node("Sub", "h,tn", "gap"),
    node("Mul", "gap,sz", "kept"),
    node("Add", "kept,tn", "h2"),
    node("Identity", "c", "c2"),
]
OTHER = [*LSTM[:-1], node("Add", "so,tc", "h2")]


def recurrence(cell, operator, steps):
    """Over the second axis of x [batch, steps, features]."""
    weights = {"one": np.int64(1)}
    for count in 3, 4:
        weights[f"W{count}"] = random(count * CELLS, FEATURES)
        weights[f"R{count}"] = random(CELLS, count * CELLS)
        weights[f"B{count}"] = random(count * CELLS)
    states = [declared(name, ["batch", CELLS]) for name in "hc"]
    cell = [*cell, node("Identity", "h2", "out")]
    if operator == "Scan":
        body = graph_of(cell, [*states, declared("row", ["batch", FEATURES])], "h2,c2,out")
        nodes = [
            node("Scan", "h0,c0,x", "hn,cn,y", body=body, num_scan_inputs=1, scan_input_axes=[1])
        ]
    else:
        counters = [declared("t", [], np.int64), declared("go", [], bool)]
        first = [node("Gather", "x,t", "row", axis=1), node("Identity", "go", "on")]
        body = graph_of([*first, *cell], [*counters, *states], "on,h2,c2,out")
        nodes = [
            node("Shape", "x", "shape"),
            node("Gather", "shape,one", "length"),
            node("Loop", "length,,h0,c0", "hn,cn,y", body=body),
        ]
    inputs = [declared("x", ["batch", steps, FEATURES])]
    inputs += [declared(name, ["batch", CELLS]) for name in ("h0", "c0")]
    return model_of(nodes, inputs, "y,hn,cn", weights).SerializeToString()


def assert_agrees(model, data, batch, steps):
    feeds = {"x": random(batch, steps, FEATURES)}
    feeds |= {"h0": random(batch, CELLS, seed=1), "c0": random(batch, CELLS, seed=2)}
    for actual, expected in zip(model.run(feeds).values(), onnx_runtime(data)(feeds), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("operator", ["Scan", "Loop"])
@pytest.mark.parametrize(
    ("cell", "layer_type"), [(LSTM, "Lstm"), (GRU, "Gru")], ids=["LSTM", "GRU"]
)
def test_a_cell_becomes_its_layer(backend, operator, cell, layer_type):
    data = recurrence(cell, operator, "steps")
    with programs_made() as programs:
        model = load_on(backend, data)
        for batch, steps in (2, 5), (1, 1), (3, 2):
            assert_agrees(model, data, batch, steps)
            assert layer_type in {place.type for place in model.placement}
    assert programs == [{}]


@pytest.mark.parametrize("operator", ["Scan", "Loop"])
def test_another_short_loop_is_unrolled(backend, operator):
    data = recurrence(OTHER, operator, 3)
    shapes = {"x": (2, 3, FEATURES), "h0": (2, CELLS), "c0": (2, CELLS)}
    types = {layer.type for layer in armnn.parse(data, input_shapes=shapes).layers}
    assert types.isdisjoint({"Loop", "Lstm"})
    assert_agrees(load_on(backend, data), data, 2, 3)
