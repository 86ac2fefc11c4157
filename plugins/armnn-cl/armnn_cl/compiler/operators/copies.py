"""The rule for layers that only move values: usually one launch, however many copies they are."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, StridedCopy, sizes, strided_copies, walks

from ..builder import PlanBuilder, data_of
from ..launch import Buffer, Divisor, Launch, Specialized
from ..records import Record
from ..traits import Traits
from .operands import constant
from .walk_tables import WIDEST_WORD, walk_table, word_elements

_MOST_BUFFERS = 8
_TILE = 32
# With a shorter side, a plain copy touches so few streams that the cache keeps them all.
_LEAST_TILED_SIDE = 12


def lower(plan: PlanBuilder, layer: Layer) -> None:
    copies = strided_copies(layer)
    assert copies
    if len(copies) == 1 and suits_tiles(copies[0], plan.traits):
        plan.add(_transpose(plan, copies[0]))
    else:
        add(plan, copies)


def add(plan: PlanBuilder, copies: Iterable[StridedCopy]) -> None:
    """Add launches for independent copies of one dtype."""
    plan.add(*(_copy(plan, batch) for batch in _batches(copies)))


def _batches(copies: Iterable[StridedCopy]) -> Iterator[list[StridedCopy]]:
    """Runs of copies that name no more buffers than a launch takes."""
    batch: list[StridedCopy] = []
    sources: set[Tensor] = set()
    targets: set[Tensor] = set()
    for copy in copies:
        if max(len(sources | {copy.source}), len(targets | {copy.target})) > _MOST_BUFFERS:
            yield batch
            batch, sources, targets = [], set(), set()
        batch.append(copy)
        sources.add(copy.source)
        targets.add(copy.target)
    yield batch


def _copy(plan: PlanBuilder, copies: Sequence[StridedCopy]) -> Launch:
    itemsize = copies[0].target.dtype.itemsize
    word = word_elements(itemsize, (count for copy in copies for count in _word_multiples(copy)))
    fills = {copy.source: _repeated(copy.source) for copy in copies if _is_fill(copy)}
    sources = list(dict.fromkeys(copy.source for copy in copies))
    targets = list(dict.fromkeys(copy.target for copy in copies))
    rank = max(len(copy.shape) for copy in copies)

    items, pieces, rows = 0, [], []
    for copy in copies:
        buffers = sources.index(copy.source), targets.index(copy.target)
        pieces += [items, *buffers, copy.source_offset // word, copy.target_offset // word]
        *outer, last = _axes(copy)
        outer = [walks.Axis(size, (read // word, write // word)) for size, (read, write) in outer]
        rows.append(walk_table([*outer, last._replace(size=last.size // word)], rank))
        items += math.prod(copy.shape) // word

    reads = _slots(plan, "source", [fills.get(source, source) for source in sources])
    writes = _slots(plan, "target", targets)
    tables = {"pieces": Record.of_ints(pieces), "walks": Record.joined(rows)}
    return Launch(
        kernel="copy",
        files=("walk", "copy"),
        size=(items,),
        reads={**reads, **{name: plan.table(table) for name, table in tables.items()}},
        writes=writes,
        values={
            "items": items,
            "piece_count": len(copies),
            "first_search_step": (1 << (len(copies) - 1).bit_length()) // 2,
            "rank": Specialized(rank),
            "width": Specialized(word * itemsize),
        },
        defines={"SOURCES": ", ".join(reads), "TARGETS": ", ".join(writes)},
    )


def _axes(copy: StridedCopy) -> list[walks.Axis]:
    return list(map(walks.Axis, copy.shape, zip(copy.source_strides, copy.target_strides)))


def _typical_size(axis: walks.Axis) -> int:
    return sizes.typical(axis.size)


def _is_fill(copy: StridedCopy) -> bool:
    return copy.source.is_constant and copy.source.info.size == 1


def _repeated(value: Tensor) -> Tensor:
    """A constant of one element, as often as fills any word."""
    return constant(np.repeat(data_of(value), WIDEST_WORD // value.dtype.itemsize))


def _word_multiples(copy: StridedCopy) -> list[int]:
    """The counts of elements that a word of this copy must divide."""
    *outer, last = _axes(copy)
    if last.strides[1] != 1 or (last.strides[0] != 1 and not _is_fill(copy)):
        return [1]
    strides = (stride for axis in outer for stride in axis.strides)
    return [last.size, copy.source_offset, copy.target_offset, *strides]


def _slots(plan: PlanBuilder, name: str, tensors: Sequence[Tensor]) -> dict[str, Buffer]:
    """Numbered buffers of bytes. CPU drivers get the full number, so that one program serves."""
    spare = 0 if plan.traits.specializes else _MOST_BUFFERS - len(tensors)
    slots = (*tensors, *[tensors[0]] * spare)
    return {f"{name}{number}": plan.buffer(x).view(np.uint8) for number, x in enumerate(slots)}


def suits_tiles(copy: StridedCopy, traits: Traits) -> bool:
    """Whether the source and the target are contiguous along two different, long axes."""
    *outer, last = _axes(copy)
    return (
        traits.specializes
        and traits.local_memory >= _TILE * (_TILE + 1) * copy.target.dtype.itemsize
        and last.strides[1] == 1
        and _typical_size(last) >= _LEAST_TILED_SIDE
        and any(axis.strides[0] == 1 and _typical_size(axis) >= _LEAST_TILED_SIDE for axis in outer)
    )


def _transpose(plan: PlanBuilder, copy: StridedCopy) -> Launch:
    *planes, rows = _axes(copy)
    columns = max((axis for axis in planes if axis.strides[0] == 1), key=_typical_size)
    planes.remove(columns)
    row_tiles, column_tiles = (sizes.ceil_divide(axis.size, _TILE) for axis in (rows, columns))
    groups = math.prod(axis.size for axis in planes) * row_tiles * column_tiles
    group, bits = plan.traits.group_size, f"u{copy.target.dtype.itemsize}"
    return Launch(
        kernel="transpose",
        files=("walk", "transpose"),
        size=(groups * group,),
        group=(group,),
        reads={
            "source": plan.buffer(copy.source).view(bits),
            "planes": plan.table(walk_table(planes, 1)),
        },
        writes={"target": plan.buffer(copy.target).view(bits)},
        values={
            "rank": len(planes),
            "rows": rows.size,
            "columns": columns.size,
            "row_tiles": Divisor(row_tiles),
            "column_tiles": Divisor(column_tiles),
            "source_offset": copy.source_offset,
            "target_offset": copy.target_offset,
            "source_pitch": rows.strides[0],
            "target_pitch": columns.strides[1],
        },
        defines={"TILE": _TILE, "GROUP": group},
    )
