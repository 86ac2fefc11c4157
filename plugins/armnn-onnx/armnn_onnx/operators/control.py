"""Operators with subgraphs."""

from collections.abc import Sequence

from armnn_core.backend import sizes
from armnn_core.compiler.parsing import DependsOnData, Value

from ..call import Call, Rule
from ..containers import Item, Listed, Packed, tensors_of
from ..graph import DeclaredType, Graph
from ..nesting import branch, repeat
from .sequences import Collector, joined


def if_(call: Call, condition: Value) -> list[Item]:
    """The network holds only the branch that is taken, if that costs one more program."""
    call.require(sizes.equal(condition.size, 1), f"its condition is {condition.info}, not one bool")
    condition = condition.reshape().cast(bool)
    graphs = [call.attribute(f"{name}_branch", Graph) for name in ("then", "else")]
    emitter, network = call.emitter, call.emitter.network

    def taken() -> list[Item]:
        known = network.known_sizes(condition.tensor)
        chosen = call.known_scalar(condition, "condition") if known is None else known.item()
        return call.lower(graphs[0 if chosen else 1], [])

    if condition.is_constant:
        return taken()
    question = _question(call, condition)
    if question is not None and emitter.guarded in (None, question):
        emitter.guarded = question
        return taken()
    sources = network.small_sources(condition.tensor)
    if sources and network.has_values(sources):
        return taken()
    try:
        then, otherwise = (lambda graph=graph: call.lower(graph, []) for graph in graphs)
        return branch(call, condition, then, otherwise)
    except DependsOnData as error:  # Such as the rank of an output.
        if question is not None or sources:
            return taken()
        idle = [all(x.operator == "Identity" for x in graph.nodes) for graph in graphs]
        if idle[0] == idle[1]:
            raise
        # The branch that changes nothing has the ranks that the rest of the graph is written for.
        is_idle = call.size_in("condition", condition.equals(idle[0]).cast("int32"), most=1)
        call.require(is_idle > 0, f"the branch that this run takes is not supported: {error}")
        return call.lower(graphs[idle[1]], [])


def _question(call: Call, condition: Value) -> object:
    """What decides the condition before a run, and has two answers: sizes, or one bool input."""
    network = call.emitter.network
    if (known := network.known_sizes(condition.tensor)) is not None:
        return known.item() if known.item().sample is not None else None
    match network.small_sources(condition.tensor):
        case [flag] if flag.dtype == bool and flag.info.size == 1:
            return flag
    return None


def loop(
    call: Call, most: Value | None = None, condition: Value | None = None, *initial: Item
) -> list[Item]:
    body, count = call.attribute("body", Graph), len(initial)
    fits = len(body.inputs) == 2 + count and len(body.outputs) > count
    call.require(fits, f"its body does not take and update {count} carried values")
    # A sequence that is only appended to is collected, and not copied in each iteration.
    growing = {
        index: Collector(call)
        for index, item in enumerate(initial)
        if isinstance(item, Listed | Packed) and _only_appends(body, index)
    }

    def step(iteration: Value, carried: list[Item]) -> tuple[Value, list[Item], list[Value]]:
        items = iter(carried)
        inputs = [_emptied(x) if i in growing else next(items) for i, x in enumerate(initial)]
        counters = map(_as_declared, [body] * 2, body.inputs, (iteration, call.constant(True)))
        results = call.lower(body, [*counters, *inputs])
        goes_on, *scanned = tensors_of(call, [results[0], *results[1 + count :]], "its results")
        appended = [part for i, x in growing.items() for part in x.parts(results[1 + i])]
        updated = [x for i, x in enumerate(results[1 : 1 + count]) if i not in growing]
        return goes_on, updated, [*appended, *(x.unsqueeze(0) for x in scanned)]

    carried = [x for i, x in enumerate(initial) if i not in growing]
    last, collected = repeat(call, most or call.constant(2**63 - 1), carried, step, condition)
    items, values = iter(last), iter(collected)
    outputs = [
        joined(call, x, growing[i].sequence(values)) if i in growing else next(items)
        for i, x in enumerate(initial)
    ]
    return [*outputs, *values]


def _emptied(sequence: Item) -> Listed:
    assert isinstance(sequence, Listed | Packed)
    return Listed((), sequence.dtype)


def _as_declared(body: Graph, name: str, scalar: Value) -> Value:
    declared = body.types.get(name)
    return (
        scalar.reshape(*[1] * len(declared.shape or ()))
        if isinstance(declared, DeclaredType)
        else scalar
    )


def _only_appends(body: Graph, index: int) -> bool:
    """Whether a carried sequence is read by nothing but the nodes that put tensors at its end."""
    name, last = body.inputs[2 + index], body.outputs[1 + index]
    while True:
        readers = [node for node in body.nodes if name in node.reads]
        if name == last:
            return name != body.inputs[2 + index] and not readers and body.outputs.count(name) == 1
        if len(readers) != 1 or name in body.outputs:
            return False
        (node,) = readers
        inputs = tuple(filter(None, node.inputs))
        appends = node.operator == "SequenceInsert" and len(inputs) == 2 and inputs[0] == name
        if not node.outputs or not (appends or node.operator == "Identity"):
            return False
        name = node.outputs[0]


def _layouts(call: Call, side: str, count: int) -> list[tuple[int, int]]:
    """The axis and the direction of each scanned "input" or "output"."""
    axes = call.items(f"scan_{side}_axes", int, [0] * count)
    directions = call.items(f"scan_{side}_directions", int, [0] * count)
    call.require(len(axes) == len(directions) == count, f"it needs {count} {side} axes")
    return [(axis, -1 if backwards else 1) for axis, backwards in zip(axes, directions)]


def scan(call: Call, *operands: Value | None) -> list[Value]:
    if call.opset < 9 and operands[:1] != (None,):
        raise call.unsupported("the sequence lengths of opset 8")
    inputs = list(filter(None, operands))
    call.require(len(inputs) == len(operands) - (call.opset < 9), "it lacks one of its inputs")
    count = call.integer("num_scan_inputs")
    call.require(0 < count <= len(inputs), f"it cannot scan {count} of {len(inputs)} inputs")
    if call.opset >= 9:
        return _scan(call, inputs[:-count], inputs[-count:], _layouts(call, "input", count))
    layouts = [(0, -1 if x else 1) for x in call.items("directions", int, [0] * count)]
    call.require(len(layouts) == count, f"it needs {count} directions")

    def sample(index: Value, _: list[Item]) -> tuple[None, list[Item], list[Value]]:
        rows = [x.take(index, 0) for x in inputs]
        results = _scan(call, rows[:-count], rows[-count:], layouts)
        return None, [], [x.unsqueeze(0) for x in results]

    return repeat(call, call.numbers(_length(call, inputs)), [], sample)[1]


def _length(call: Call, sequences: Sequence[Value]) -> int:
    for x in sequences:
        call.require_rank(x, 1)
        call.require(sizes.equal(x.shape[0], sequences[0].shape[0]), "its inputs differ in length")
    return sequences[0].shape[0]


def _scan(
    call: Call, initial: list[Value], inputs: list[Value], layouts: list[tuple[int, int]]
) -> list[Value]:
    body = call.attribute("body", Graph)
    sequences = [
        x.move_axis(call.axis(axis, x.rank), 0).part(0, None, None, direction)
        for x, (axis, direction) in zip(inputs, layouts)
    ]
    length = call.numbers(_length(call, sequences))

    def step(time: Value, states: list[Item]) -> tuple[None, list[Value], list[Value]]:
        rows = [x.take(time, 0) for x in sequences]
        results = tensors_of(call, call.lower(body, [*states, *rows]), "its results")
        return None, results[: len(states)], [x.unsqueeze(0) for x in results[len(states) :]]

    states, columns = repeat(call, length, initial, step)
    return tensors_of(call, states, "its states") + [
        x.part(0, None, None, direction).move_axis(0, call.axis(axis, x.rank))
        for x, (axis, direction) in zip(columns, _layouts(call, "output", len(columns)))
    ]


RULES: dict[str, Rule] = {"If": if_, "Loop": loop, "Scan": scan}
