"""Data movement as strided copies, so that a backend needs one kernel for all of it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..graph.sizes import equal, select
from ..graph.subgraph import Layer
from ..graph.tensor import Shape, Tensor, constant, with_size
from .walks import merged, row_major


@dataclass(frozen=True)
class StridedCopy:
    """`target[target_offset + i . target_strides] = source[source_offset + i . source_strides]`.

    `i` runs over `shape`, which has at least one axis and as few as possible. Offsets and strides
    count elements; source strides may be zero or negative. Any of them may be an open size.
    """

    source: Tensor
    target: Tensor
    shape: Shape
    source_offset: int
    source_strides: Shape
    target_offset: int
    target_strides: Shape


def strided_copies(layer: Layer) -> list[StridedCopy] | None:
    """Independent copies that write each output element once, or None if this layer computes.

    That covers Permute, StridedSlice, BroadcastTo, Merger, Splitter and Pad.
    """
    rule = _RULES.get(layer.type)
    return [copy for copy in rule(layer) if 0 not in copy.shape] if rule else None


def is_view(layer: Layer) -> bool:
    """Whether the output has the very bytes of the input, so that the two can share memory."""
    if layer.type in ("Reshape", "Bitcast", "MemCopy"):
        return True
    if layer.type == "Permute":
        moved = [axis for axis in layer.descriptor.order if layer.inputs[0].shape[axis] != 1]
        if moved != sorted(moved):
            return False
    if layer.type not in _RULES or any(
        x.info.size != layer.inputs[0].info.size for x in layer.outputs
    ):
        return False
    copies = strided_copies(layer) or []
    return len(copies) == 1 and copies[0].source_strides == (1,)


class _Region(NamedTuple):
    tensor: Tensor
    offset: int
    strides: Shape


def _region(tensor: Tensor, begin: Sequence[int] = (), steps: Sequence[int] = ()) -> _Region:
    strides = row_major(tensor.shape)
    offset = sum(index * stride for index, stride in zip(begin, strides))
    stepped = [stride * step for stride, step in zip(strides, steps)] if steps else strides
    return _Region(tensor, offset, tuple(stepped))


def _copy(source: _Region, target: _Region, shape: Sequence[int]) -> StridedCopy:
    sizes, strides = zip(*merged(shape, source.strides, target.strides))
    reads, writes = zip(*strides)
    return StridedCopy(
        source.tensor, target.tensor, sizes, source.offset, reads, target.offset, writes
    )


def _permute(layer: Layer) -> Iterator[StridedCopy]:
    source = _region(layer.inputs[0])
    strides = tuple(source.strides[axis] for axis in layer.descriptor.order)
    yield _copy(source._replace(strides=strides), _region(layer.output), layer.output.shape)


def _strided_slice(layer: Layer) -> Iterator[StridedCopy]:
    source = _region(layer.inputs[0], layer.descriptor.begin, layer.descriptor.strides)
    yield _copy(source, _region(layer.output), layer.output.shape)


def _broadcast(layer: Layer) -> Iterator[StridedCopy]:
    x, output = layer.inputs[0], layer.output
    source = _region(
        x, steps=[_step(size, full) for size, full in zip(x.shape, output.shape[-x.info.rank :])]
    )
    strides = (0,) * (output.info.rank - x.info.rank) + source.strides
    yield _copy(source._replace(strides=strides), _region(output), output.shape)


def _step(size: int, full: int) -> int:
    """An open size may be 1 in one run, and the output's in the next."""
    return 0 if size == 1 else 1 if size == full else select(equal(size, 1), 0, 1)


def _parts(whole: Tensor, parts: Sequence[Tensor], axis: int) -> Iterator[tuple[Tensor, _Region]]:
    starts = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return ((part, _region(whole, [0] * axis + [start])) for part, start in zip(parts, starts))


def _merge(layer: Layer) -> Iterator[StridedCopy]:
    for part, region in _parts(layer.output, layer.inputs, layer.descriptor.axis):
        yield _copy(_region(part), region, part.shape)


def _split(layer: Layer) -> Iterator[StridedCopy]:
    for part, region in _parts(layer.inputs[0], layer.outputs, layer.descriptor.axis):
        yield _copy(region, _region(part), part.shape)


def _pad(layer: Layer) -> Iterator[StridedCopy]:
    return _pad_constant(layer) if layer.descriptor.mode == "constant" else _pad_from_input(layer)


def _pad_constant(layer: Layer) -> Iterator[StridedCopy]:
    x, output, padding = layer.inputs[0], layer.output, layer.descriptor.padding
    zero = constant(x.info.quantize(np.zeros(())), x.quantization)
    fill = _Region(layer.inputs[1] if len(layer.inputs) > 1 else zero, 0, (0,) * x.info.rank)
    corner = [before for before, _ in padding]
    yield _copy(_region(x), _region(output, corner), x.shape)
    for axis, (before, after) in enumerate(padding):
        slab = x.shape[:axis] + output.shape[axis:]
        for start, size in (0, before), (before + x.shape[axis], after):
            yield _copy(fill, _region(output, [*corner[:axis], start]), with_size(slab, axis, size))


def _pad_from_input(layer: Layer) -> Iterator[StridedCopy]:
    x, mode = layer.inputs[0], layer.descriptor.mode
    axes = []
    for size, (before, after) in zip(x.shape, layer.descriptor.padding):
        head, tail, step = {
            "edge": (0, size - 1, 0),
            "reflect": (before, size - 2, -1),
            "symmetric": (before - 1, size - 1, -1),
            "wrap": (size - before, 0, 1),
        }[mode]
        # Runs along this axis: length, source start, source step, target start.
        runs = (before, head, step, 0), (size, 0, 1, before), (after, tail, step, before + size)
        axes.append([run for run in runs if run[0] != 0])
    for block in itertools.product(*axes):
        shape, begin, steps, corner = ([run[field] for run in block] for field in range(4))
        yield _copy(_region(x, begin, steps), _region(layer.output, corner), shape)


_RULES: dict[str, Callable[[Layer], Iterator[StridedCopy]]] = {
    "Permute": _permute,
    "StridedSlice": _strided_slice,
    "BroadcastTo": _broadcast,
    "Merger": _merge,
    "Splitter": _split,
    "Pad": _pad,
}
