"""The rules for gathering and scattering, which check every index on the device."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armnn_core.backend import Layer, StridedCopy, sizes, walks

from ..builder import Fault, PlanBuilder
from ..launch import Buffer, Divisor, Launch, Specialized, Value
from ..records import Record
from . import copies
from .lines import Lines
from .operands import constant, scratch
from .walk_tables import walk_table, word_elements

# One work item would take longer over more updates than the host takes over all of them.
_MOST_TURNS = 2**16
_COMBINATIONS = {
    "sum": "({wrapping})old + ({wrapping})update",
    "product": "({wrapping})old * ({wrapping})update",
    "max": "GREATER_OF(old, update)",
    "min": "LESSER_OF(old, update)",
}


class _Addressing(NamedTuple):
    """How indexing.cl finds a layer's elements, or its words of several elements."""

    walk: list[walks.Axis]
    """With strides in the indexed tensor, and in the indices."""
    bounds: list[tuple[int, int]]
    """The size and the stride of each indexed axis."""
    word: int = 1


def gather(plan: PlanBuilder, layer: Layer) -> None:
    x, output = layer.inputs[0], layer.output
    addressing = _addressing(layer, in_words=True)
    launch = _indexed(
        plan,
        layer,
        addressing,
        {"GATHER": 1},
        items=output.info.size // addressing.word,
        reads={"input": plan.buffer(x).view(np.uint8)},
        writes={"output": plan.buffer(output).view(np.uint8)},
        width=Specialized(addressing.word * x.dtype.itemsize),
    )
    plan.add(launch)


def scatter_refusal(layer: Layer) -> str | None:
    if layer.descriptor.reduction != "none" and sizes.typical(_turns(layer).length) > _MOST_TURNS:
        return f"GpuAcc combines at most {_MOST_TURNS:,} updates that may meet in one element"
    return None


def scatter(plan: PlanBuilder, layer: Layer) -> None:
    (_replace if layer.descriptor.reduction == "none" else _combine)(plan, layer)


def _replace(plan: PlanBuilder, layer: Layer) -> None:
    x, _, updates = layer.inputs
    addressing = _addressing(layer, in_words=True)
    count = x.info.size // addressing.word
    owners = scratch("owners", count, np.int32)
    nobody = constant(np.array(-1, np.int32))
    copies.add(plan, [StridedCopy(nobody, owners, (count,), 0, (0,), 0, (1,))])
    claims = {"owners": plan.buffer(owners)}
    items = updates.info.size // addressing.word
    old, new, output = (plan.buffer(y).view(np.uint8) for y in (x, updates, layer.output))
    plan.add(
        _indexed(plan, layer, addressing, {"CLAIM": 1}, items=items, reads={}, writes=claims),
        Launch(
            kernel="replace",
            files=("walk", "replace"),
            size=(count,),
            reads={"input": old, "updates": new, **claims},
            writes={"output": output},
            values={"count": count, "width": Specialized(addressing.word * x.dtype.itemsize)},
        ),
    )


def _combine(plan: PlanBuilder, layer: Layer) -> None:
    x, _, updates = layer.inputs
    copies.add(plan, [StridedCopy(x, layer.output, (x.info.size,), 0, (1,), 0, (1,))])
    reduction, turns = layer.descriptor.reduction, _turns(layer)
    if x.dtype == bool:
        reduction = {"sum": "max", "product": "min"}.get(reduction, reduction)
    wrapping = "float" if x.dtype.kind == "f" else "ulong"
    launch = _indexed(
        plan,
        layer,
        _addressing(layer, in_words=False),
        {"COMBINE": _COMBINATIONS[reduction].format(wrapping=wrapping)},
        items=turns.number,
        reads={"updates": plan.buffer(updates)},
        writes={"output": plan.buffer(layer.output)},
        turns=turns.length,
        inner=Divisor(turns.inner),
    )
    plan.add(launch)


def _turns(layer: Layer) -> Lines:
    """A scatter's updates, with those that may go to one element along a line."""
    _, indices, updates = layer.inputs
    if layer.type == "ScatterElements":
        return Lines.along(updates.shape, layer.descriptor.axis)
    return Lines(1, math.prod(indices.shape[:-1]), walks.indexed(layer).run)


def _addressing(layer: Layer, *, in_words: bool) -> _Addressing:
    x, (addressed, axes, run) = layer.inputs[0], walks.indexed(layer)
    word = word_elements(x.dtype.itemsize, [run]) if in_words else 1
    walk = [walks.Axis(size, (own // word, row * len(addressed))) for size, (row, own, _) in axes]
    bounds = [(x.shape[axis], walks.row_major(x.shape)[axis] // word) for axis in addressed]
    return _Addressing([*walk, walks.Axis(run // word, (1, 0))], bounds, word)


def _indexed(
    plan: PlanBuilder,
    layer: Layer,
    addressing: _Addressing,
    variant: Mapping[str, int | str],
    *,
    items: int,
    reads: Mapping[str, Buffer],
    writes: Mapping[str, Buffer],
    **values: Value,
) -> Launch:
    walk = [axis for axis in addressing.walk if axis.size != 1]
    indexed = [size for size, _ in addressing.bounds]
    axes = "an axis of size" if len(indexed) == 1 else "axes of sizes"
    # Where the output is empty, no index is looked at.
    items *= sizes.minimum(layer.output.info.size, 1)
    fault = Fault(f"{layer}: an index is out of range for {axes}", indexed)
    return Launch(
        kernel="indexed",
        files=("primitives", "walk", "indexing"),
        size=(items,),
        reads={
            "indices": plan.buffer(layer.inputs[1]),
            "walk": plan.table(walk_table(walk, 1)),
            "bounds": plan.table(Record.of_ints([x for pair in addressing.bounds for x in pair])),
            **reads,
        },
        writes={"fault": plan.fault_flag, **writes},
        values={
            "items": items,
            "rank": Specialized(len(walk)),
            "depth": Specialized(len(addressing.bounds)),
            "fault_code": plan.fault_code(fault),
            **values,
        },
        defines=variant,
    )
