"""Attention's two products for one chunk of keys, in bfloat16 on a matrix unit."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from armnn_neon.kernels.attention_products import Chunk, Packed, Tiles, packed_tiles
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.matrix_tiles import MatrixTile
from armnn_neon.kernels.online_softmax import Running, Scores, floats
from armnn_neon.simd import (
    Pointer,
    Product,
    Value,
    at_most,
    concatenate,
    instruction_set,
    lane_numbers,
    loop,
    select,
    stack_array,
)
from armnn_neon.simd.bfloat16 import to_bfloat16
from armnn_neon.simd.matrix_unit import MatrixUnit
from armnn_neon.simd.permutes import transposed


def matrix_tiles(product: Product) -> Tiles:
    """Their side is also the bfloat16 in a register's row. Depths must be multiples of it."""
    size = 2 * instruction_set().lanes
    tile = Tile(product, size, size)
    return replace(packed_tiles(), scoring=tile, weighing=tile)


class Rounded(NamedTuple):
    """A copy of the chunk in bfloat16, as the weights of each product.

    Keys are [block][pair along the depth][key in the block][2], and values [two keys][pitch][2].
    """

    keys: Any
    values: Any
    rows: Any
    """Room for a tile's queries, or its powers."""
    unit: MatrixUnit

    def prepared(self) -> AbstractContextManager[None]:
        return self.unit.configured()

    def load(self, tiles: Tiles, chunk: Chunk, pitch: Value) -> None:
        """The last block is filled with copies of the last key, whose values are 0."""
        size, side, depth = tiles.scoring.columns, self.unit.side, chunk.keys.depth
        padded, last = chunk.length + (-chunk.length & size - 1), chunk.length - 1
        for first in loop(padded, step=side, nonempty=True):
            block = self.keys + (first & -size) * depth + 2 * (first & size - 1)
            for start in loop(depth, step=size, nonempty=True):
                keys = (chunk.keys.at(at_most(first + key, last)) for key in range(side))
                pairs = [to_bfloat16(key.read(start, size)).view(np.int32) for key in keys]
                for step, vector in enumerate(transposed(pairs)):
                    (block + (start + 2 * step) * size).view(np.int32).store(vector)
        alternating = [lane // 2 + lane % 2 * side for lane in range(size)]
        for first in loop(padded, step=2, nonempty=True):
            for start in loop(pitch, step=side, nonempty=True):
                both = [
                    select(x <= last, chunk.values.at(at_most(x, last)).read(start, side), 0)
                    for x in (first, first + 1)
                ]
                halves = to_bfloat16(concatenate(both)).shuffle(alternating)
                (self.values + first * pitch + 2 * start).store(halves)

    def look_ahead(self, tiles: Tiles, chunk: Chunk, row: Value) -> None:
        Packed(self.keys, self.values).look_ahead(tiles, chunk, row)

    def score(self, tiles: Tiles, chunk: Chunk, queries: Sequence[Pointer], scores: Scores) -> None:
        """The queries adjoin."""
        size, depth = tiles.scoring.columns, chunk.keys.depth
        for start in loop(size * depth, step=size, nonempty=True):
            (self.rows + start).store(to_bfloat16((queries[0] + start).load(size)))
        tile = MatrixTile(self.unit, tiles.scoring.product)
        for first in loop(scores.stop, start=scores.first & -size, step=size, nonempty=True):
            tile.clear()
            for start in loop(depth, step=size, nonempty=True):
                tile.accumulate(
                    self.rows + start, depth, self.keys + first * depth + start * size, 2 * size
                )
            tile.store(scores.row(0) + first, scores.pitch)

    def weigh(
        self, tiles: Tiles, chunk: Chunk, powers: Scores, factors: Pointer, running: Running
    ) -> None:
        size, side, first = (
            tiles.weighing.columns,
            self.unit.side,
            powers.first & -tiles.weighing.columns,
        )
        for key in loop(powers.stop, start=first, step=size, nonempty=True):
            keys = lane_numbers(size) + key.to(np.int32)
            is_used = (keys >= powers.first.to(np.int32)) & (keys < powers.stop.to(np.int32))
            for row in loop(size, nonempty=True):
                used = select(is_used, (powers.row(row) + key).load(size), floats(0, size))
                (self.rows + (key + row) * size).store(to_bfloat16(used))
        tile, terms = (
            MatrixTile(self.unit, tiles.weighing.product),
            stack_array(np.float32, size**2),
        )
        for column in loop(running.pitch, step=size, nonempty=True):
            tile.clear()
            for key in loop(powers.stop, start=first, step=size, nonempty=True):
                values = self.values + key * running.pitch + 2 * column
                tile.accumulate(self.rows + key * size, size, values, 2 * running.pitch)
            tile.store(terms, size)
            for row in loop(size, nonempty=True):
                halves = [(terms + row * size + start).load(side) for start in (0, side)]
                running.at(row).add(column, factors[row], halves)
