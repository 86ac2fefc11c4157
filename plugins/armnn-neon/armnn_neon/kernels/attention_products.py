"""Attention's two products for one chunk of keys: queries by keys, and powers by values."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from armnn_neon.kernels.gemm import Depth, Lookahead, Tile, multiply, store_sums
from armnn_neon.kernels.grid import Vectors, ladder
from armnn_neon.kernels.online_softmax import Running, Scores, floats
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import (
    FLOAT_PRODUCT,
    Pointer,
    Value,
    Variable,
    at_most,
    concatenate,
    constant,
    in_order,
    instruction_set,
    loop,
    multiply_add,
    prefetch,
    when,
)
from armnn_neon.simd.permutes import transposed

# For each number of lanes, the rows and columns of the tile over packed keys. More columns would
# be wasted on short sequences and on heads of 32.
_PACKED_TILES = {4: (6, 16), 8: (6, 16), 16: (8, 32)}
_PORTABLE_TILE = (6, 8)
_PACKED_KEYS = 128
_KEYS_IN_PLACE = 16  # Short turns keep the streams of both keys and values going.
_LINE_BYTES = 64
KEYS_AT_ONCE = 4
"""For dot products along the depth: four sums fold into one part of a register."""


class Rows(NamedTuple):
    """The keys or the values of one head: for each position, `depth` numbers."""

    source: Stream
    stride: Value
    depth: Value
    upcoming: Pointer
    """Where the next chunk starts. After a head's last, that is likely the next head's first."""

    def at(self, position: Value | int) -> Stream:
        return self.source.at(position * self.stride)

    def prefetch(self, positions: Sequence[Value]) -> None:
        for start in loop(self.depth, step=_LINE_BYTES // self.source.data.dtype.itemsize):
            for position in positions:
                prefetch(self.at(position).data + start)


class Chunk(NamedTuple):
    """At least one position."""

    keys: Rows
    values: Rows
    length: Value
    following: Value
    """How many the next chunk has, if it lies right after this one."""


@dataclass(frozen=True)
class Tiles:
    scoring: Tile
    weighing: Tile
    """It has as many rows."""
    keys: int
    """The most in a chunk."""
    may_lack_depth: bool
    along_queries: Vectors
    along_keys: Vectors
    along_values: Vectors


def head_vectors() -> Vectors:
    return ladder(4 * instruction_set().lanes, 8)


def most_rows_in_place() -> int:
    """A row holds a register of its query, and one of sums for each key."""
    return (instruction_set().registers - 1) // (KEYS_AT_ONCE + 1)


def packed_tiles() -> Tiles:
    """Those of the general kernel over packed keys."""
    target = instruction_set()
    rows, columns = _PORTABLE_TILE if target.family == "any" else _PACKED_TILES[target.lanes]
    unroll = FLOAT_PRODUCT.steps_per_load
    scoring = Tile(FLOAT_PRODUCT, rows, columns, unroll, is_ragged=unroll > 1)
    weighing = Tile(FLOAT_PRODUCT, rows, columns, 4)
    keys = ladder(4)  # Squares of 4 are cheap to transpose.
    return Tiles(scoring, weighing, _PACKED_KEYS, True, head_vectors(), keys, head_vectors())


def tiles_in_place(rows: int, vectors: int) -> Tiles:
    """Those of a general kernel that reads keys in place. Its heads are whole registers."""
    tile, whole = (
        Tile(FLOAT_PRODUCT, rows, vectors * instruction_set().lanes),
        Vectors(instruction_set().lanes),
    )
    return Tiles(tile, tile, _KEYS_IN_PLACE, False, whole, whole, whole)


class Packed(NamedTuple):
    """A copy of the chunk in float32, which pays where many queries read it.

    Keys are [block][depth][key in the block], as the tile's weights, and values [key][pitch].
    """

    keys: Any
    values: Any

    def prepared(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load(self, tiles: Tiles, chunk: Chunk, pitch: Value) -> None:
        with when(chunk.keys.depth > 0):
            self._transpose_keys(tiles, chunk)
        values, tile = chunk.values, tiles.weighing
        for vectors in tiles.along_values.fitted(values.depth):
            for key in loop(chunk.length, nonempty=True):
                row = self.values + key * pitch
                with when(values.depth < pitch):  # What lay there may be slow to multiply.
                    (row + pitch - tile.columns).store(floats(0, tile.columns))
                for start in vectors.starts(values.depth):
                    (row + start).store(values.at(key).read(start, vectors.lanes))
        stop = (chunk.length + (-chunk.length & tile.unroll - 1)) * pitch
        for start in loop(stop, start=chunk.length * pitch, step=tile.columns):
            (self.values + start).store(floats(0, tile.columns))

    def look_ahead(self, tiles: Tiles, chunk: Chunk, row: Value) -> None:
        """With each tile, prefetch two positions of the next chunk for each of its rows."""
        stop = at_most(2 * (row + tiles.scoring.rows), chunk.following)
        for position in loop(chunk.length + stop, start=chunk.length + 2 * row, step=2):
            for operand in chunk.keys, chunk.values:
                operand.prefetch([position, position + 1])

    def _transpose_keys(self, tiles: Tiles, chunk: Chunk) -> None:
        keys, columns, lanes = chunk.keys, tiles.scoring.columns, instruction_set().lanes
        for side in tiles.along_keys.widths(keys.depth):
            for first in loop(chunk.length + (-chunk.length & columns // 2 - 1), step=lanes):
                rows = [keys.at(at_most(first + key, chunk.length - 1)) for key in range(lanes)]
                block = self.keys + (first & -columns) * keys.depth + (first & columns - 1)
                for start in Vectors(side).starts(keys.depth):
                    parts = [row.read(start, side) for row in rows]
                    squares = [concatenate(parts[index::side]) for index in range(side)]
                    for index, vector in enumerate(transposed(squares)):
                        (block + (start + index) * columns).store(vector)

    def score(self, tiles: Tiles, chunk: Chunk, queries: Sequence[Pointer], scores: Scores) -> None:
        """A last block that is at most half full gets a tile of half the width."""
        whole, length = tiles.scoring, chunk.keys.depth
        first, half = Variable(scores.first & -whole.columns), whole.columns // 2
        depth = Depth(length, may_be_empty=tiles.may_lack_depth)
        for tile, stop, steps in (
            (whole, scores.stop - half, depth),
            (replace(whole, columns=half), scores.stop, depth._replace(stride=whole.columns)),
        ):
            for start in loop(stop, start=first.value, step=whole.columns):
                sums = multiply(tile, queries, constant(0), steps, self.keys + start * length, None)
                store_sums(sums, [scores.row(row) + start for row in range(tile.rows)])
                first.value = start + whole.columns

    def weigh(
        self, tiles: Tiles, chunk: Chunk, powers: Scores, factors: Pointer, running: Running
    ) -> None:
        tile, depth = tiles.weighing, Depth(powers.stop - powers.first, stride=running.pitch)
        rows = [powers.row(row) + powers.first for row in range(tile.rows)]
        for column in loop(running.pitch, step=tile.columns, nonempty=True):
            block = self.values + powers.first * running.pitch + column
            for row, terms in enumerate(multiply(tile, rows, constant(0), depth, block, None)):
                running.at(row).add(column, factors[row], terms)


@dataclass(frozen=True)
class InPlace:
    """For a few queries, which wait for memory. Depths are whole registers of float32.

    Each product prefetches its operand of the next chunk, so the requests never pause.
    """

    def prepared(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load(self, tiles: Tiles, chunk: Chunk, pitch: Value) -> None:
        pass

    def look_ahead(self, tiles: Tiles, chunk: Chunk, row: Value) -> None:
        pass

    def score(self, tiles: Tiles, chunk: Chunk, queries: Sequence[Pointer], scores: Scores) -> None:
        lanes, keys = instruction_set().lanes, chunk.keys
        ahead = _prefetcher(keys.upcoming, KEYS_AT_ONCE * lanes)
        for first in loop(scores.stop, start=scores.first, step=KEYS_AT_ONCE, nonempty=True):
            positions = [at_most(first + key, scores.stop - 1) for key in range(KEYS_AT_ONCE)]
            sums = _zeros(len(queries), KEYS_AT_ONCE)
            for start in loop(keys.depth, step=lanes, nonempty=True):
                ahead()
                held = [(query + start).load(lanes) for query in queries]
                _accumulate(sums, held, [keys.at(position).data + start for position in positions])
            for row, of_row in enumerate(sums):
                (scores.row(row) + first).store(_totals([x.value for x in of_row]))

    def weigh(
        self, tiles: Tiles, chunk: Chunk, powers: Scores, factors: Pointer, running: Running
    ) -> None:
        tile, lanes = tiles.weighing, instruction_set().lanes
        ahead = _prefetcher(chunk.values.upcoming, tile.columns)
        for column in loop(running.pitch, step=tile.columns, nonempty=True):
            sums = _zeros(tile.rows, tile.vectors)
            for key in loop(powers.stop, start=powers.first, nonempty=True):
                ahead()
                held = [powers.row(row)[key].splat(lanes) for row in range(tile.rows)]
                values = chunk.values.at(key).data + column
                _accumulate(sums, held, [values + x for x in range(0, tile.columns, lanes)])
            for row, totals in enumerate(sums):
                running.at(row).add(column, factors[row], [x.value for x in totals])


def _prefetcher(start: Pointer, count: int) -> Callable[[], None]:
    """Each call prefetches the next `count` floats."""
    lines = -(-4 * count // _LINE_BYTES)
    return Lookahead((4 * count // lines,) * lines).start(start)


def _zeros(rows: int, vectors: int) -> list[list[Variable[Value]]]:
    zero = floats(0, instruction_set().lanes)
    return [[Variable(zero) for _ in range(vectors)] for _ in range(rows)]


def _accumulate(
    sums: list[list[Variable[Value]]], held: Sequence[Value], passing: Sequence[Pointer]
) -> None:
    """Each row's operand is in a register, and each column's passes through one more."""
    for place, totals in zip(passing, zip(*sums)):
        operand = place.load(held[0].lanes)
        for factor, total in zip(held, totals):
            total.value = in_order(multiply_add(factor, operand, total.value))


def _totals(vectors: Sequence[Value]) -> Value:
    """The sum of the lanes of each of four vectors."""
    a, b, c, d = transposed(vectors)
    total = (a + b) + (c + d)
    while total.lanes > len(vectors):
        total = total[: total.lanes // 2] + total[total.lanes // 2 :]
    return total
