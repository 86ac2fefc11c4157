"""Branches, loops, resource variables, and sizes that come from data."""

from dataclasses import replace

import numpy as np

from tests.support.litert import Operator, Subgraph, computed, constant, fed, options, schema

from .operands import Case, case, random


class Tape:
    """`tape.ADD(a, b)` notes an operator and gives its result, of the type of `a` or of `like`."""

    def __init__(self):
        self.operators = []

    def __getattr__(self, name):
        def note(*inputs, like=None, count=None, chosen=None):
            like = like or next(x for x in inputs if hasattr(x, "like"))
            results = [
                replace(like.like(like.shape), fields=open_axes(like)) for _ in range(count or 1)
            ]
            self.operators.append(Operator(name, list(inputs), results, chosen))
            return results if count else results[0]

        return note

    def less(self, a, b):
        return self.LESS(a, b, like=computed(bool))

    def shape(self, x):
        chosen = options("Shape", outType=schema().TensorType.INT32)
        return self.SHAPE(x, like=computed("int32"), chosen=chosen)

    def loop(self, test, body, *values):
        """`test` and `body` take a tape and the values, as for `subgraph`."""
        chosen = options(
            "While",
            condSubgraphIndex=subgraph(test, values),
            bodySubgraphIndex=subgraph(body, values),
        )
        results = list(map(parameter, values))
        self.operators.append(Operator("WHILE", list(values), results, chosen))
        return results

    def branch(self, condition, then, otherwise, *values):
        first, second = subgraph(then, values), subgraph(otherwise, values)
        chosen = options("If", thenSubgraphIndex=first, elseSubgraphIndex=second)
        results = list(map(parameter, first.outputs))
        self.operators.append(Operator("IF", [condition, *values], results, chosen))
        return results

    def handle(self, name):
        result = computed(fields={"type": schema().TensorType.RESOURCE})
        chosen = options("VarHandle", container="", sharedName=name)
        self.operators.append(Operator("VAR_HANDLE", [], [result], chosen))
        return result

    def assign(self, handle, value):
        self.operators.append(Operator("ASSIGN_VARIABLE", [handle, value], []))

    def draw(self, name, shape, **seeds):
        like = computed(shape=shape)
        return getattr(self, name)(list(shape), like=like, chosen=options("Random", **seeds))

    def initialize(self, **values):
        """Each is a constant, or a function of the subgraph's tape."""

        def assign_all(tape):
            for name, value in values.items():
                tape.assign(tape.handle(name), value(tape) if callable(value) else value.constant())
            return []

        chosen = options("CallOnce", initSubgraphIndex=subgraph(assign_all, []))
        self.operators.append(Operator("CALL_ONCE", [], [], chosen))


def open_axes(x):
    return {key: value for key, value in x.fields.items() if key == "shapeSignature"}


def parameter(x):
    return replace(x.like(x.shape), fields=x.fields)


def subgraph(draw, values):
    """`draw(tape, *inputs)` gives the outputs, or the only one."""
    tape, inputs = Tape(), list(map(parameter, values))
    outputs = draw(tape, *inputs)
    return Subgraph(inputs, tape.operators, outputs if isinstance(outputs, list) else [outputs])


def drawn(draw, *inputs, **more):
    tape = Tape()
    draw(tape, *inputs)
    return Case(tape.operators, **more)


def counted(tape, limit, x):
    def body(tape, i, limit, x):
        return [tape.ADD(i, 1), limit, tape.TANH(tape.ADD(x, 0.5))]

    return tape.loop(lambda tape, i, limit, x: tape.less(i, limit), body, constant(0), limit, x)


def until_large(tape, x):
    def test(tape, x):
        return tape.less(tape.REDUCE_MAX(x, [0, 1], like=computed()), 100.0)

    return tape.loop(test, lambda tape, x: tape.MUL(x, 3.0), x)


def growing(tape, limit, x):
    def body(tape, i, limit, x):
        return [tape.ADD(i, 1), limit, tape.CONCATENATION(x, tape.NEG(x))]

    x = x.but(fields={"shapeSignature": [-1, *x.shape[1:]]})
    return tape.loop(lambda tape, i, limit, x: tape.less(i, limit), body, constant(0), limit, x)


def nested(tape, limit, x):
    """The inner loop runs as often as the outer one has."""

    def body(tape, i, limit, x):
        return [tape.ADD(i, 1), limit, counted(tape, i, x)[2]]

    return tape.loop(lambda tape, i, limit, x: tape.less(i, limit), body, constant(0), limit, x)


def either(tape, condition, x):
    return tape.branch(condition, lambda tape, x: tape.ABS(x), lambda tape, x: tape.ADD(x, x), x)


def of_two_sizes(tape, condition, x):
    def doubled(tape, x):
        like = x.but(fields={"shapeSignature": [-1, 3]})
        return tape.CONCATENATION(x, x, like=like)

    return tape.branch(condition, doubled, lambda tape, x: tape.NEG(x), x)


def accumulating_from(first):
    def draw(tape, x):
        tape.initialize(total=first)
        total = tape.handle("total")
        tape.assign(total, tape.ADD(tape.READ_VARIABLE(total, like=x), x))
        return tape.READ_VARIABLE(total, like=x)

    return draw


def accumulating(tape, x):
    return accumulating_from(x.but(data=np.flip(x.data)))(tape, x)


def assigned_in_a_loop(tape, limit, x):
    """One handle is passed in, and the other is made inside."""

    def body(tape, i, limit, total, x):
        step = tape.READ_VARIABLE(tape.handle("step"), like=x)
        tape.assign(total, tape.ADD(tape.READ_VARIABLE(total, like=x), tape.MUL(x, step)))
        return [tape.ADD(i, 1), limit, total, x]

    tape.initialize(total=random(x.shape, seed=1), step=random(x.shape, seed=2))
    total = tape.handle("total")
    tape.loop(lambda tape, i, limit, *_: tape.less(i, limit), body, constant(0), limit, total, x)
    return tape.READ_VARIABLE(total, like=x)


def assigned_in_a_branch(tape, condition, x):
    def add(tape, x):
        total = tape.handle("total")
        tape.assign(total, tape.ADD(tape.READ_VARIABLE(total, like=x), x))
        return tape.NEG(x)

    tape.initialize(total=random(x.shape, seed=1))
    (y,) = tape.branch(condition, add, lambda tape, x: tape.ABS(x), x)
    return tape.MUL(tape.READ_VARIABLE(tape.handle("total"), like=x), y)


def initialized_in_a_branch(tape, condition, x):
    tape.initialize(total=random(x.shape, seed=1))
    tape.branch(condition, accumulating_from(random(x.shape, seed=2)), lambda t, x: t.ABS(x), x)
    return tape.READ_VARIABLE(tape.handle("total"), like=x)


def initialized_in_a_loop(tape, limit, x):
    def body(tape, i, limit, x):
        return [tape.ADD(i, 1), limit, accumulating_from(random(x.shape, seed=2))(tape, x)]

    return tape.loop(lambda tape, i, limit, x: tape.less(i, limit), body, constant(0), limit, x)


def initialized_late(tape, x):
    tape.assign(tape.handle("total"), tape.NEG(x))
    return accumulating_from(random(x.shape, seed=2))(tape, x)


def drawn_once(name, **seeds):
    return accumulating_from(lambda tape: tape.draw(name, (2, 3), **seeds))


def masked(tape, x, threshold):
    """As `tf.boolean_mask`, and then arithmetic on the size of what is left."""
    found = tape.WHERE(tape.less(threshold, x), like=computed("int64"))
    kept = tape.GATHER_ND(x, found)
    return tape.ADD(kept, tape.FILL(tape.shape(kept), 2.0, like=x))


def cases():
    x = random((2, 3))
    for count in 0, 1, 3:
        for limit in fed(count), constant(count):
            for draw in counted, growing, nested, assigned_in_a_loop, initialized_in_a_loop:
                yield drawn(draw, limit, x)
    yield drawn(counted, constant(1500), x)
    yield drawn(until_large, x)
    yield drawn(until_large, random((2, 3), low=200, high=300))
    for truth in True, False:
        for condition in fed([truth]), constant(truth):
            for draw in either, of_two_sizes, assigned_in_a_branch, initialized_in_a_branch:
                yield drawn(draw, condition, x)
    for dtype in "float32", "int32", "int8":
        yield drawn(accumulating, random((2, 3), dtype), steps=1)
    yield drawn(initialized_late, x)
    for name in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
        yield drawn(drawn_once(name, seed=7, seed2=11), x)
        for seed, seed2 in (87654321, 0), (-3, -(2**31)), (2**40 + 5, 2**33 + 9):
            chosen = options("Random", seed=seed, seed2=seed2)
            yield case(name, [fed([3, 7])], computed(), chosen)
    for threshold in -9.0, 1.0, 9.0:
        yield drawn(masked, x, fed(threshold))
    for dtype in "bool", "float32", "int32", "int64", "int8":
        yield case("WHERE", [random((3, 4, 2), dtype)], computed("int64"))
    yield case("WHERE", [fed([False, False])], computed("int64"))
    for dtype, index_type in ("float32", "int32"), ("int64", "int64"), ("uint8", "int32"):
        values = fed([4, 1, 4, 0, 1, 7, 4], dtype)
        chosen = options("Unique", idxOutType=getattr(schema().TensorType, index_type.upper()))
        yield case("UNIQUE", [values], [values.like(), computed(index_type)], chosen)
