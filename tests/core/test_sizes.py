"""Expressions give what Python's integers give, and decide nothing without a guard."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_core import layers
from armnn_core.backend import plan_memory, sizes
from armnn_core.graph.scope import DependsOnData, Scope
from armnn_core.graph.substitution import Substitution

OPERATIONS = {
    operator.add: operator.add,
    operator.sub: operator.sub,
    operator.mul: operator.mul,
    min: sizes.minimum,
    max: sizes.maximum,
    (lambda a, b: a if a < b else 7): lambda a, b: sizes.select(a < b, a, 7),
    (lambda a, b: int(a == b)): lambda a, b: sizes.select(sizes.equal(a, b), 1, 0),
}
leaves = st.sampled_from("xyz") | st.integers(-9, 40)
trees = st.recursive(
    leaves,
    lambda parts: (
        st.tuples(st.sampled_from(list(OPERATIONS)), parts, parts)
        | st.tuples(st.sampled_from([operator.floordiv, operator.mod]), parts, st.integers(1, 12))
        | st.tuples(st.just(operator.floordiv), parts, st.sampled_from(["x + 1", "y + 1"]))
    ),
    max_leaves=10,
)
lengths = st.sampled_from([0, 1, 2, 3, 7, 16, 31, 1000])


def compute(tree, variables, table):
    if isinstance(tree, tuple):
        return table.get(tree[0], tree[0])(*(compute(x, variables, table) for x in tree[1:]))
    return variables[tree[0]] + (len(tree) > 1) if isinstance(tree, str) else tree


@settings(max_examples=600)
@given(trees, st.tuples(lengths, lengths, lengths))
def test_expressions_have_the_value_of_plain_arithmetic(tree, values):
    scope = Scope()
    symbols = [scope.symbol(name, 5) for name in "xyz"]
    size = compute(tree, dict(zip("xyz", symbols)), OPERATIONS)
    expected = compute(tree, dict(zip("xyz", values)), {})
    assert sizes.Evaluator([size])(dict(zip(symbols, values))) == [expected]
    assert Substitution.at(dict(zip(symbols, values)))(size) == expected
    assert sizes.bounds(size)[0] <= expected <= sizes.bounds(size)[1]
    assert expected % (sizes.known_factor(size) or 1) == 0
    assert not scope.guards


def test_the_usual_arithmetic_of_shapes_simplifies():
    scope = Scope()
    batch, length = scope.symbol("batch", 2), scope.symbol("length", 9)
    assert batch * length * 384 // (length * batch * 32) == 12
    assert (length + batch) * batch // (batch + length) == batch
    assert ((length + 1) // 2 + 1) // 2 == (length + 3) // 4
    assert sizes.minimum(length, length + batch, 2**63 - 1) == length


def test_decisions_leave_guards_and_plain_uses_pin():
    scope = Scope()
    length = scope.symbol("length", 9)
    assert length >= 0 and length != 9 and not scope.guards
    assert length > 4
    guards = sizes.Evaluator(scope.guards)
    assert [guards({length: n}) == list(scope.guards.values()) for n in (4, 5)] == [False, True]
    assert not scope.pins
    scope.subject = "a rule"
    assert len(range(length)) == 9
    assert scope.pins == {length: "a rule"}
    with pytest.raises(DependsOnData, match="count"):
        bool(scope.symbol("count") > 4)


bounds = st.none() | st.integers(-12, 12) | st.sampled_from([2**63 - 1, -(2**63)])


@settings(max_examples=300)
@given(bounds, bounds, st.sampled_from([1, 2, 3, -1, -2]), st.integers(0, 10))
def test_a_slice_of_an_open_axis_is_pythons(start, stop, step, size):
    length = Scope().symbol("length", 5)
    for axis in length, size:
        cut = Substitution.at({length: size})(
            layers.StridedSlice.of((axis,), slice(start, stop, step))
        )
        found = [cut.begin[0] + i * cut.strides[0] for i in range(cut.shape[0])]
        assert found == list(range(size)[start:stop:step])
    assert not length.scope.guards


buffers = st.lists(
    st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 9), st.booleans())
)


@given(buffers, lengths)
def test_open_buffers_that_live_together_never_overlap(specs, size):
    length = Scope().symbol("length", 5)
    nbytes = {
        i: factor * (length if is_open else 70) for i, (*_, factor, is_open) in enumerate(specs)
    }
    steps = [[i for i, x in enumerate(specs) if min(x[:2]) <= t <= max(x[:2])] for t in range(7)]
    plan, plain = plan_memory(steps, nbytes), Substitution.at({length: size})
    for live in steps:
        spans = sorted((plain(plan.offsets[i]), plain(nbytes[i])) for i in live if plain(nbytes[i]))
        ends = [start + count for start, count in spans]
        assert all(
            end <= start for end, (start, _) in zip(ends, [*spans[1:], (plain(plan.size), 0)])
        )
        assert all(start % 64 == 0 for start, _ in spans)
