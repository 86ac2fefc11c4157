"""The helpers that backends share, against CpuRef on the conformance cases."""

import gc
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn_core import layers
from armnn_core.backend import Program, Subgraph, fuse, plan_memory, rewrite, shared, strided_copies
from armnn_core.backend.tabulation import evaluate
from armnn_core.graph.formula import Term
from armnn_tools.conformance import disagreement
from armnn_tools.conformance.cases import SMALL_CASES
from tests.support.direct import run_layers


def layers_where(condition):
    """Parameters `layer, values`, with the arrays of all tensors, for the layers that qualify."""
    return pytest.mark.parametrize(
        "case",
        [c for c in SMALL_CASES if not c.invalid_inputs and condition(c.build()[0].layers[-1])],
        ids=str,
    )


def last_layer(case):
    network, inputs = case.build()
    return network.layers[-1], run_layers(network.layers, zip(network.inputs.values(), inputs))


def check(layer, found, values):
    assert disagreement(layer, found, [values[x] for x in layer.outputs]) is None


def has_program(layer):
    per_axis = any(x.quantization and x.quantization.axis is not None for x in layer.inputs)
    return isinstance(layer.descriptor, layers.Elementwise) and not per_axis


@layers_where(has_program)
def test_formulas_agree_with_numpys_functions(case):
    layer, values = last_layer(case)
    program = Program.of([layer])
    arrays = [values.get(x, x.data) for x in program.inputs]
    known = {term: arrays[term.value] for term in program.terms if term.primitive == "input"}
    check(layer, [np.broadcast_to(evaluate(program.terms[-1], known), layer.output.shape)], values)


@pytest.mark.parametrize("layer_type", [layers.ShiftLeft, layers.ShiftRight])
def test_shifts_past_the_width_empty_the_value(layer_type):
    x, count = Term("input", (), np.dtype("int8")), Term("input", (), np.dtype("int8"))
    known = {x: np.array([-3, -3, 5], np.int8), count: np.array([8, -1, 100], np.int8)}
    sign = -1 if layer_type is layers.ShiftRight else 0
    assert evaluate(layer_type().formula(x, count), known).tolist() == [sign, sign, 0]


@layers_where(rewrite)
def test_rewrites_give_the_same_results(case):
    layer, values = last_layer(case)
    rewritten = run_layers(rewrite(layer), {x: values[x] for x in layer.inputs if x.data is None})
    check(layer, [rewritten[x] for x in layer.outputs], values)


@layers_where(strided_copies)
def test_strided_copies_write_each_element_once(case):
    layer, values = last_layer(case)
    found = {x: np.zeros(x.info.size, x.dtype) for x in layer.outputs}
    writes = {x: np.zeros(x.info.size, int) for x in layer.outputs}
    for copy in strided_copies(layer):
        index = np.indices(copy.shape).reshape(len(copy.shape), -1).T
        source = values.get(copy.source, copy.source.data).ravel()
        read, written = index @ copy.source_strides, index @ copy.target_strides
        assert (read + copy.source_offset).min() >= 0
        found[copy.target][written + copy.target_offset] = source[read + copy.source_offset]
        np.add.at(writes[copy.target], written + copy.target_offset, 1)
    assert all((counts == 1).all() for counts in writes.values())
    check(layer, [found[x].reshape(x.shape) for x in layer.outputs], values)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("with a residual", [3]), ("needed twice", [1, 2, 1]), ("in an inverted residual", [2, 2, 2])],
)
def test_fusion_stops_at_tensors_that_others_need(name, sizes):
    network, _ = next(c for c in SMALL_CASES if c.name == f"Convolution2d/float32/{name}").build()
    graph = Subgraph(
        tuple(network.layers), (*network.inputs.values(),), (*network.outputs.values(),)
    )
    assert [len(group) for group in fuse(graph, lambda layer, group: True)] == sizes


@given(
    st.lists(st.lists(st.integers(0, 15), max_size=4), max_size=20),
    st.lists(st.integers(0, 1000), min_size=16, max_size=16),
)
def test_buffers_that_live_together_never_overlap(steps, sizes):
    plan = plan_memory(steps, dict(enumerate(sizes)))
    uses = {key: [i for i, step in enumerate(steps) if key in step] for key in plan.offsets}
    assert set(plan.offsets) == {key for step in steps for key in step}
    assert all(
        start % 64 == 0 and start + sizes[key] <= plan.size for key, start in plan.offsets.items()
    )
    for a, b in itertools.combinations(plan.offsets, 2):
        if uses[a][0] <= uses[b][-1] and uses[b][0] <= uses[a][-1]:
            end = min(plan.offsets[a] + sizes[a], plan.offsets[b] + sizes[b])
            assert end <= max(plan.offsets[a], plan.offsets[b])


def test_a_chain_needs_two_buffers():
    assert plan_memory([(i, i + 1) for i in range(50)], dict.fromkeys(range(51), 128)).size == 256


def test_shared_results_last_while_someone_holds_them():
    weights, calls = np.ones((4, 4)), []

    def pack(array, key="packed"):
        return shared(lambda: calls.append(key) or array * 2, array, key=key)

    kept = pack(weights)
    assert pack(weights[:]) is kept
    assert pack(weights.T) is not kept
    assert pack(weights, "other") is not kept
    del kept
    gc.collect()
    pack(weights)
    assert calls == ["packed", "packed", "other", "packed"]
