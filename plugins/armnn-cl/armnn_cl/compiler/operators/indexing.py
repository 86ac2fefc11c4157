"""The rules for gathering and scattering, which check every index on the device."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armnn_core.backend import Layer, StridedCopy, sizes

from ..builder import Fault, PlanBuilder
from ..launch import Buffer, Divisor, Launch, Specialized, Value
from ..records import Record
from . import copies
from .lines import Lines
from .operands import constant, scratch
from .walks import Axis, c_strides, walk_table, word_elements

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

    walk: list[Axis]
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
    x, indices, updates = layer.inputs
    if layer.type == "ScatterElements":
        return Lines.along(updates.shape, layer.descriptor.axis)
    return Lines(1, math.prod(indices.shape[:-1]), math.prod(x.shape[_depth(layer) :]))


def _depth(layer: Layer) -> int:
    """How many axes a GatherNd or a ScatterNd indexes. Ranks tell it, and are never open."""
    x, indices = layer.inputs[:2]
    slices = layer.output if layer.type == "GatherNd" else layer.inputs[2]
    slice_rank = slices.info.rank - (indices.info.rank - 1)
    return x.info.rank - getattr(layer.descriptor, "batch_dims", 0) - slice_rank


def _addressing(layer: Layer, *, in_words: bool) -> _Addressing:
    x, indices = layer.inputs[:2]
    descriptor = layer.descriptor
    if layer.type.endswith("Elements"):
        strides = c_strides(x.shape)
        bounds = [(x.shape[descriptor.axis], strides[descriptor.axis])]
        strides[descriptor.axis] = 0
        return _Addressing(
            list(map(Axis, indices.shape, strides, c_strides(indices.shape))), bounds
        )

    batch_dims = getattr(descriptor, "batch_dims", 0)
    if layer.type == "Gather":
        first, depth, rows = descriptor.axis, 1, math.prod(indices.shape[batch_dims:])
    else:
        first, depth, rows = batch_dims, _depth(layer), math.prod(indices.shape[batch_dims:-1])
    inner = math.prod(x.shape[first + depth :])
    word = word_elements(x.dtype.itemsize, [inner]) if in_words else 1
    batches, outer = math.prod(x.shape[:batch_dims]), math.prod(x.shape[batch_dims:first])
    indexed = x.shape[first : first + depth]
    batch_stride, outer_stride, *strides, _ = c_strides((batches, outer, *indexed, inner // word))
    walk = [
        Axis(batches, batch_stride, rows * depth),
        Axis(outer, outer_stride, 0),
        Axis(rows, 0, depth),
        Axis(inner // word, 1, 0),
    ]
    return _Addressing(walk, list(zip(indexed, strides)), word)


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
