"""Attention's two products for one chunk of keys: queries by keys, and powers by values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from armnn_neon.kernels.gemm import Depth, Tile, multiply, store_sums
from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.online_softmax import Running, Scores, floats
from armnn_neon.kernels.programs import Stream
from armnn_neon.simd import (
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

_LINE = 16  # The floats in a cache line.
KEYS_AT_ONCE = 4
"""For dot products along the depth: four sums fold into one part of a register."""


class Rows(NamedTuple):
    """The keys or the values of one head: for each position, `depth` numbers."""

    source: Stream
    stride: Value
    depth: Value

    def at(self, position: Value | int) -> Stream:
        return self.source.at(position * self.stride)


class Chunk(NamedTuple):
    """At least one position."""

    keys: Rows
    values: Rows
    count: Value


@dataclass(frozen=True)
class Tiles:
    scoring: Tile
    weighing: Tile
    """It has as many rows."""
    keys: int
    """The most in a chunk."""
    along_queries: Vectors
    along_keys: Vectors
    along_values: Vectors


class Packed(NamedTuple):
    """A copy of the chunk in float32, which pays where many queries read it.

    Keys are [block][depth][key in the block], as the tile's weights, and values [key][pitch].
    """

    keys: Any
    values: Any

    def load(self, tiles: Tiles, chunk: Chunk, pitch: Value) -> None:
        with when(chunk.keys.depth > 0):
            self._transpose_keys(tiles, chunk)
        values, tile = chunk.values, tiles.weighing
        for vectors in tiles.along_values.fitted(values.depth):
            for key in loop(chunk.count, nonempty=True):
                row = self.values + key * pitch
                with when(values.depth < pitch):  # What lay there may be slow to multiply.
                    (row + pitch - tile.columns).store(floats(0, tile.columns))
                for start in vectors.starts(values.depth):
                    (row + start).store(values.at(key).read(start, vectors.lanes))
        stop = (chunk.count + (-chunk.count & tile.unroll - 1)) * pitch
        for start in loop(stop, start=chunk.count * pitch, step=tile.columns):
            (self.values + start).store(floats(0, tile.columns))

    def _transpose_keys(self, tiles: Tiles, chunk: Chunk) -> None:
        keys, columns, lanes = chunk.keys, tiles.scoring.columns, instruction_set().lanes
        for side in tiles.along_keys.widths(keys.depth):
            for first in loop(chunk.count + (-chunk.count & columns - 1), step=lanes):
                rows = [keys.at(at_most(first + key, chunk.count - 1)) for key in range(lanes)]
                block = self.keys + (first & -columns) * keys.depth + (first & columns - 1)
                for start in Vectors(side).starts(keys.depth):
                    parts = [row.read(start, side) for row in rows]
                    squares = [concatenate(parts[index::side]) for index in range(side)]
                    for index, vector in enumerate(transposed(squares)):
                        (block + (start + index) * columns).store(vector)

    def score(self, tiles: Tiles, chunk: Chunk, queries: Sequence[Pointer], scores: Scores) -> None:
        tile, depth = tiles.scoring, Depth(chunk.keys.depth, may_be_empty=True)
        for first in loop(scores.stop, start=scores.first & -tile.columns, step=tile.columns):
            block = self.keys + first * depth.length
            sums = multiply(tile, queries, constant(0), depth, block, None)
            store_sums(sums, [scores.row(row) + first for row in range(tile.rows)])

    def weigh(
        self, tiles: Tiles, chunk: Chunk, powers: Scores, factors: Pointer, running: Running
    ) -> None:
        _weigh(tiles.weighing, self.values, running.pitch, powers, factors, running)


@dataclass(frozen=True)
class InPlace:
    """For a few queries, which wait for memory. Depths are whole registers of float32.

    Each product prefetches what the other reads next, so the requests never pause.
    """

    def load(self, tiles: Tiles, chunk: Chunk, pitch: Value) -> None:
        pass

    def score(self, tiles: Tiles, chunk: Chunk, queries: Sequence[Pointer], scores: Scores) -> None:
        lanes, keys = instruction_set().lanes, chunk.keys
        for first in loop(scores.stop, start=scores.first, step=KEYS_AT_ONCE, nonempty=True):
            positions = [at_most(first + key, scores.stop - 1) for key in range(KEYS_AT_ONCE)]
            for start in loop(chunk.values.depth, step=_LINE, nonempty=True):
                for position in positions:
                    prefetch(chunk.values.at(position).data + start)
            sums = [[Variable(floats(0, lanes)) for _ in positions] for _ in queries]
            for start in loop(keys.depth, step=lanes):
                held = [(query + start).load(lanes) for query in queries]
                for position, totals in zip(positions, zip(*sums)):
                    key = keys.at(position).read(start, lanes)
                    for query, total in zip(held, totals):
                        total.value = in_order(multiply_add(query, key, total.value))
            for row, of_row in enumerate(sums):
                (scores.row(row) + first).store(_totals([x.value for x in of_row]))

    def weigh(
        self, tiles: Tiles, chunk: Chunk, powers: Scores, factors: Pointer, running: Running
    ) -> None:
        def prefetcher(column: Value) -> Callable[[], None]:
            cursor = Variable(chunk.keys.at(chunk.count).data + column)

            def advance() -> None:
                for start in range(0, tiles.weighing.columns, _LINE):
                    prefetch(cursor.value + start)
                cursor.value += chunk.keys.stride

            return advance

        values, stride = chunk.values.source.data, chunk.values.stride
        _weigh(tiles.weighing, values, stride, powers, factors, running, prefetcher)


def _totals(vectors: Sequence[Value]) -> Value:
    """The sum of the lanes of each of four vectors."""
    a, b, c, d = transposed(vectors)
    total = (a + b) + (c + d)
    while total.lanes > len(vectors):
        total = total[: total.lanes // 2] + total[total.lanes // 2 :]
    return total


def _weigh(
    tile: Tile,
    values: Pointer,
    stride: Value,
    powers: Scores,
    factors: Pointer,
    running: Running,
    prefetcher: Callable[[Value], Callable[[], None]] = lambda column: lambda: None,
) -> None:
    rows = [powers.row(row) for row in range(tile.rows)]
    depth = Depth(powers.stop - powers.first, stride=stride)
    for column in loop(running.pitch, step=tile.columns, nonempty=True):
        block = values + powers.first * stride + column
        sums = multiply(tile, rows, powers.first, depth, block, None, prefetcher(column))
        for row, terms in enumerate(sums):
            running.at(row).add(column, factors[row], terms)
