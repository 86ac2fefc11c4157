"""Attention, for a band of queries and a chunk of keys at a time.

The heads that share keys are rows of one product: row `r` is head `r % group` of query
`r // group`. A unit is one key head of one sequence.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.attention_products import Chunk, InPlace, Packed, Rows, Tiles, head_vectors
from armnn_neon.kernels.hidden_keys import trimmed
from armnn_neon.kernels.kernel import exact_kernel
from armnn_neon.kernels.matrix_attention import Rounded
from armnn_neon.kernels.online_softmax import Running, Scores, score_lanes
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import (
    Operand,
    Pointer,
    Value,
    Variable,
    at_least,
    at_most,
    branch,
    clamp,
    constant,
    loop,
    prefetch,
    select,
    select_pointer,
    stack_array,
    when,
)


class Strided(NamedTuple):
    """A tensor, and the strides between its sequences, its heads and its positions."""

    stream: Any
    sequence: Any
    head: Any
    position: Any

    def at(self, sequence: Operand, head: Operand, position: Operand = 0) -> Stream:
        offset = sequence * self.sequence + head * self.head + position * self.position
        found: Stream = self.stream.at(offset)
        return found


class Positions(NamedTuple):
    """The keys and values of `count` positions."""

    keys: Strided
    values: Strided
    count: Any


class Option(NamedTuple):
    """An argument that is read only if it `applies`."""

    applies: Any
    value: Any


class Sight(NamedTuple):
    """What decides a score besides its query and key."""

    scale: Any
    softcap: Option
    mask: Option
    kept: Option
    causal: Any
    window: Option


class Division(NamedTuple):
    """A task is one of `bands` of a unit's rows, with one of `parts` of its keys."""

    key_heads: Any
    rows: Any
    band: Any
    bands: Any
    parts: Any


@dataclass(frozen=True)
class _Band:
    sequence: Value
    key_head: Value
    group: Value
    first: Value
    rows: Value

    def query(self, row: Operand) -> Value:
        return (self.first + row) // self.group

    def of(self, tensor: Strided, row: Operand) -> Stream:
        """A row's part of a tensor that has all the heads."""
        head = self.key_head * self.group + (self.first + row) % self.group
        return tensor.at(self.sequence, head, self.query(row))

    def visible(self, sight: Sight, row: Operand, past: Value, count: Value) -> tuple[Value, Value]:
        """The positions that a row sees, if there are `past` before the `count` new ones."""
        stop = past + self.query(row) + 1
        first = select(sight.window.applies, at_least(stop - sight.window.value, 0), 0)
        return first, select(sight.causal, at_most(stop, past + count), past + count)


def _band(index: Value, division: Division, group: Value) -> _Band:
    unit, first = index // division.bands, index % division.bands * division.band
    rows = at_most(division.rows - first, division.band)
    return _Band(unit // division.key_heads, unit % division.key_heads, group, first, rows)


@exact_kernel
def attend(
    task: Value,
    division: Division,
    queries: Strided,
    new: Positions,
    past: Positions | None,
    lengths: Option,
    depths: tuple[Value, Value],
    sight: Sight,
    guard: Value,
    scaled: Pointer,
    ranges: Pointer,
    products: Packed | InPlace | Rounded,
    running: Running,
    target: Option,
    group: Value,
    *,
    tiles: Tiles,
) -> None:
    """Without a `target`, each task leaves its own part of `running` for `join_parts`."""
    band, height = _band(task // division.parts, division, group), tiles.scoring.rows
    cached = Variable(constant(0) if past is None else past.count)
    with when(lengths.applies):
        cached.value = clamp(lengths.value[band.sequence].to(np.int64), 0, cached.value)
    before, running = cached.value, running.at(select(target.applies, 0, task * division.band))
    padded = (band.rows + height - 1) // height * height
    running.clear(padded)
    with when(depths[0] > 0):
        for row in loop(padded, nonempty=True):
            query = band.of(queries, at_most(row, band.rows - 1))
            for start, lanes in tiles.along_queries.blocks(depths[0]):
                (scaled + row * depths[0] + start).store(query.read(start, lanes) * sight.scale)

    first, stop = _list_ranges(band, height, sight, before, new.count, ranges)
    seen, part = at_least(stop - first, 0), task % division.parts
    span = (first + seen * part // division.parts, first + seen * (part + 1) // division.parts)
    with products.prepared():
        for position, chunk in _chunks(band, past, before, new, depths, span, tiles.keys):
            products.load(tiles, chunk, running.pitch)
            for top in loop(band.rows, step=height, nonempty=True):
                products.look_ahead(tiles, chunk, top)
                rows = _Band(band.sequence, band.key_head, group, band.first + top, band.rows - top)
                with when(target.applies & position.equals(span[0])):
                    _prefetch_rows(rows, height, target.value, depths[1])
                inputs = [scaled + (top + row) * depths[0] for row in range(height)]
                place = _Place(position, before, new.count, ranges + top // height * 2)
                _attend_tile(tiles, products, rows, inputs, chunk, place, sight, running.at(top))

    for row in loop(select(target.applies, band.rows, 0)):
        running.at(row).finish(band.of(target.value, row), depths[1], tiles.along_values, guard)


def _list_ranges(
    band: _Band, height: int, sight: Sight, past: Value, count: Value, ranges: Pointer
) -> tuple[Value, Value]:
    """Write the first and the end of the positions that each tile needs, and give the band's."""
    whole, mask = (Variable(past + count), Variable(constant(0))), sight.mask.value
    is_shared = mask.position.equals(0) & (mask.head.equals(0) | band.group.equals(1))
    is_alike = is_shared & ~sight.causal
    found = Variable(constant(0)), Variable(constant(0))
    for top in loop(band.rows, step=height, nonempty=True):
        bottom = at_most(top + height, band.rows)
        for is_masked in branch(sight.mask.applies):
            if not is_masked:
                found[0].value = band.visible(sight, top, past, count)[0]
                found[1].value = band.visible(sight, bottom - 1, past, count)[1]
                continue
            for row in loop(select(is_alike, 1, bottom), start=top):
                first, stop = trimmed(band.of(mask, row), *band.visible(sight, row, past, count))
                found[0].value = select(row > top, at_most(first, found[0].value), first)
                found[1].value = select(row > top, at_least(stop, found[1].value), stop)
        for index, widen in enumerate((at_most, at_least)):
            ranges[top // height * 2 + index] = found[index].value
            whole[index].value = widen(whole[index].value, found[index].value)
    return whole[0].value, whole[1].value


def _prefetch_rows(band: _Band, most: int, tensor: Strided, depth: Value) -> None:
    """A head's rows lie too far apart for the processor to foresee, and stores wait one by one."""
    for row in loop(at_most(band.rows, most), nonempty=True):
        data = band.of(tensor, row).data
        for start in loop(depth, step=64 // data.dtype.itemsize):
            prefetch(data + start)


def _chunks(
    band: _Band,
    past: Positions | None,
    before: Value,
    new: Positions,
    depths: tuple[Value, Value],
    span: tuple[Value, Value],
    most: int,
) -> Iterator[tuple[Value, Chunk]]:
    """Loop over the chunks of a span of positions, each with its first. None straddles `before`."""
    for segment in [constant(1)] if past is None else loop(2):
        is_new, old = segment.equals(1), past or new
        origin = select(is_new, before, 0)
        stop = select(is_new, span[1], at_most(span[1], before))
        start = at_least(span[0], origin)
        for position in loop(stop, start=start, step=most):
            operands = []
            for ours, theirs, depth in zip((new.keys, new.values), (old.keys, old.values), depths):
                source, other = (
                    x.at(band.sequence, band.key_head, position - origin) for x in (ours, theirs)
                )
                data = select_pointer(is_new, source.data, other.data)
                stride = select(is_new, ours.position, theirs.position)
                to_next_head = select(is_new, ours.head, theirs.head) + (start - position) * stride
                upcoming = data + select(position + most < stop, most * stride, to_next_head)
                operands.append(Rows(source._replace(data=data), stride, depth, upcoming))
            counts = at_most(stop - position, most), at_most(stop - position - most, most)
            yield position, Chunk(operands[0], operands[1], *counts)


class _Place(NamedTuple):
    """A chunk's first position, and how many past and new ones there are in all."""

    position: Value
    past: Value
    new: Value
    needed: Pointer
    """The first and the end of the positions that the tile needs."""


def _attend_tile(
    tiles: Tiles,
    products: Packed | InPlace | Rounded,
    band: _Band,
    queries: list[Pointer],
    chunk: Chunk,
    place: _Place,
    sight: Sight,
    running: Running,
) -> None:
    """Take the first rows of `band` through the part of a chunk that any of them sees."""

    def columns(ends: Iterable[Value], most: Value) -> list[Value]:
        return [clamp(end - place.position, 0, most) for end in ends]

    rows, pitch = at_most(band.rows, len(queries)), tiles.keys + 2 * score_lanes()
    first, stop = columns((place.needed[0], place.needed[1]), chunk.length)
    with when(first < stop):
        space = stack_array(np.float32, len(queries) * pitch)
        scores = Scores(space, pitch, first & -score_lanes(), stop)
        products.score(tiles, chunk, queries, scores)
        for row in loop(rows, nonempty=True):
            with when(sight.softcap.applies):
                scores.cap(row, sight.softcap.value)
            with when(sight.kept.applies):
                scores.clear_unless(row, band.of(sight.kept.value, row).at(place.position))
            with when(sight.mask.applies):
                scores.add(row, band.of(sight.mask.value, row).at(place.position))
            scores.keep_only(row, *columns(band.visible(sight, row, place.past, place.new), stop))
        factors = running.weigh(scores, rows, len(queries))
        products.weigh(tiles, chunk, scores, factors, running)


@exact_kernel
def join_parts(
    task: Value,
    division: Division,
    count: Value,
    running: Running,
    target: Strided,
    depth: Value,
    guard: Value,
    group: Value,
) -> None:
    """Finish `count` bands, whose keys were divided among tasks."""
    for index in loop(count):
        band = _band(index, division, group)
        for row in loop(band.rows, nonempty=True):
            whole = running.at(index * division.parts * division.band + row)
            for part in loop(division.parts, start=1):
                whole.absorb(whole.at(part * division.band))
            whole.finish(band.of(target, row), depth, head_vectors(), guard)
