"""Operators with subgraphs. The network holds only the branch that is taken, and every step."""

from ..call import Call, Rule
from ..graph import Graph
from ..values import Value, stack


def if_(call: Call, condition: Value) -> list[Value]:
    branch = "then_branch" if call.known_scalar(condition, "condition") else "else_branch"
    return call.lower(call.attribute(branch, Graph), [])


def _layouts(call: Call, side: str, count: int) -> list[tuple[int, int]]:
    """The axis and the direction of each scanned "input" or "output"."""
    axes = call.items(f"scan_{side}_axes", int, [0] * count)
    directions = call.items(f"scan_{side}_directions", int, [0] * count)
    call.require(len(axes) == len(directions) == count, f"it needs {count} {side} axes")
    return [(axis, -1 if backwards else 1) for axis, backwards in zip(axes, directions)]


def scan(call: Call, *operands: Value | None) -> list[Value]:
    call.require(call.opset >= 9, "the batched form of opset 8 is not supported")
    inputs = list(filter(None, operands))
    call.require(len(inputs) == len(operands), "it lacks one of its inputs")
    body, count = call.attribute("body", Graph), call.integer("num_scan_inputs")
    call.require(0 < count <= len(inputs), f"it cannot scan {count} of {len(inputs)} inputs")
    states = list(inputs[:-count])
    call.require(len(body.outputs) >= len(states), "its body does not update every state")
    sequences = [
        x.move_axis(call.axis(axis, x.rank), 0).part(0, None, None, direction)
        for x, (axis, direction) in zip(inputs[-count:], _layouts(call, "input", count))
    ]
    lengths = {x.shape[0] for x in sequences}
    call.require(len(lengths) == 1 and all(lengths), f"it cannot scan sequences of {lengths} steps")
    rows = []
    for step in range(lengths.pop()):
        results = call.lower(body, [*states, *(x.at(0, step) for x in sequences)])
        states = results[: len(states)]
        rows.append(results[len(states) :])
    columns = zip(zip(*rows), _layouts(call, "output", len(rows[0])))
    return states + [
        stack(column[::direction], call.axis(axis, column[0].rank + 1))
        for column, (axis, direction) in columns
    ]


RULES: dict[str, Rule] = {"If": if_, "Scan": scan}
