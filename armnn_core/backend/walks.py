"""Loops that step through several tensors at once. Strides count elements, and may be open."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..graph.subgraph import Layer

__all__ = ["Axis", "Indexed", "around", "broadcast", "indexed", "merged", "row_major"]


class Axis(NamedTuple):
    """A size, and each tensor's stride along it."""

    size: int
    strides: tuple[int, ...]


def row_major(shape: Sequence[int]) -> list[int]:
    """The strides of a contiguous tensor."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def broadcast(shape: Sequence[int], full: Sequence[int] | None = None) -> list[int]:
    """The same, but 0 along the axes whose size is always 1, and those that only `full` has.

    An open size has the value of that in `full`, and takes its spelling so that axes can merge.
    """
    full = shape if full is None else full
    missing = len(full) - len(shape)
    alike = [1 if size == 1 else whole for size, whole in zip(shape, full[missing:])]
    return [0] * missing + [0 if n == 1 else stride for n, stride in zip(alike, row_major(alike))]


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """A shape as three sizes: what comes before an axis, the axis, and what comes after."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def merged(shape: Iterable[int], *strides: Iterable[int]) -> list[Axis]:
    """As few axes as visit the same elements in the same order, but at least one."""
    axes: list[Axis] = []
    for size, *steps in zip(shape, *strides):
        if size == 1:
            continue
        continues = axes and axes[-1].strides == tuple(size * step for step in steps)
        axes.append(Axis(size * (axes.pop().size if continues else 1), tuple(steps)))
    return axes or [Axis(1, (1,) * len(strides))]


class Indexed(NamedTuple):
    """How a gather or a scatter visits the runs that its indices pick from its first input."""

    addressed: Sequence[int]
    """The axes of that input that a row of indices points into."""
    axes: Sequence[Axis]
    """With strides in the rows of indices, in that input, and in the picked runs."""
    run: int
    """The adjacent elements that each visit takes."""


def indexed(layer: Layer) -> Indexed:
    """For Gather, GatherNd, GatherElements, ScatterNd and ScatterElements."""
    (x, indices, *updates), descriptor = layer.inputs, layer.descriptor
    if layer.type.endswith("Elements"):
        own, in_table = row_major(indices.shape), row_major(x.shape)
        in_table[descriptor.axis] = 0
        axes = list(map(Axis, indices.shape, zip(own, in_table, own)))
        return Indexed([descriptor.axis], axes, 1)

    batch_dims = getattr(descriptor, "batch_dims", 0)
    if layer.type == "Gather":
        addressed, rows = range(descriptor.axis, descriptor.axis + 1), indices.shape
    else:  # The length of a row of indices may be open, but ranks tell it too.
        picked, rows = updates[0] if updates else layer.output, indices.shape[:-1]
        addressed = range(batch_dims, x.info.rank - picked.info.rank + len(rows))
    count, run = math.prod(rows[batch_dims:]), math.prod(x.shape[addressed.stop :])
    outer = math.prod(x.shape[batch_dims : addressed.start])
    block = math.prod(x.shape[addressed.start :])
    axes = [
        Axis(math.prod(x.shape[:batch_dims]), (count, outer * block, outer * count * run)),
        Axis(outer, (0, block, count * run)),
        Axis(count, (1, 0, run)),
    ]
    return Indexed(addressed, axes, run)
