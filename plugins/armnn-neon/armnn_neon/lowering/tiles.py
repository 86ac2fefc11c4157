"""The choice of register tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from armnn_core.backend import sizes
from armnn_neon.kernels.gemm import Tile
from armnn_neon.kernels.tiles import most_side_by_side, shapes
from armnn_neon.runtime.formulas.products import TileCosts
from armnn_neon.runtime.target import cached_per_processor
from armnn_neon.simd import FLOAT16_PRODUCT, FLOAT16_RUN, Product

_MOST_UNROLLED_STEPS = 12
_USUAL_DEPTH = 256


def choose_tile(
    products: Sequence[Product],
    rows: int,
    columns: int,
    length: int,
    segments: int = 1,
    widest: int = 8,
) -> Tile:
    """The fastest tile for `rows` by `columns` sums over `segments` of `length` elements."""
    return _fastest(tuple(products), rows, columns, length, segments, widest)


@cached_per_processor
def _fastest(
    products: tuple[Product, ...], rows: int, columns: int, length: int, segments: int, widest: int
) -> Tile:
    every = (tile for product in products for tile in _tiles(product, rows, columns, length))
    tiles = [tile for tile in every if tile.vectors <= widest]
    return min(tiles, key=lambda tile: gemm_cycles(tile, rows, columns, length, segments))


@cached_per_processor
def with_best_height(tile: Tile, rows: int) -> Tile:
    """The fastest tile for `rows` among those that read the same blocks of weights as `tile`."""
    heights = [height for height, width in shapes(tile.product) if width >= tile.vectors]
    tiles = [replace(tile, rows=min(height, rows)) for height in heights]
    return min(tiles, key=lambda x: gemm_cycles(x, rows, x.columns, _USUAL_DEPTH))


def shortened(tile: Tile) -> list[Tile]:
    """A tile of two thirds the height, if that is faster. Together they fit most counts of rows."""
    pair = tile.product.rows
    short = replace(tile, rows=-(-2 * tile.rows // (3 * pair)) * pair)
    times = [gemm_cycles(x, x.rows, x.columns, _USUAL_DEPTH) for x in (short, tile)]
    return [short] if times[0] < 0.85 * times[1] and tile.vectors > 1 else []


def blocks_side_by_side(tile: Tile, blocks: int) -> int:
    """How many of `blocks` one row should meet at once: 9 are 3 times 3, and not 4, 4 and 1."""
    most = most_side_by_side(tile)
    count = sizes.typical(blocks)
    return sizes.ceil_divide(count, sizes.ceil_divide(count, most))


def _tiles(product: Product, rows: int, columns: int, length: int) -> Iterator[Tile]:
    steps = -(-length // product.group)
    unrolls: tuple[int, ...] = (max(product.steps_per_load, 2), 2, 3, 5, 1)
    if product == FLOAT16_PRODUCT:  # Every tile must end its runs at the same elements.
        unrolls = tuple(count for count in unrolls if FLOAT16_RUN % count == 0)
    unroll, overlap = next(count for count in unrolls if steps % count == 0), 0
    if product.input == "float32" and length % product.group:
        # Floats cannot be padded with zero weights, which would turn an infinity into NaN.
        unroll, overlap = steps, -length % product.group
        if not 2 <= steps <= _MOST_UNROLLED_STEPS:
            return
    for height, width in shapes(product):
        shape = min(height, rows), min(width * product.columns, columns)
        yield Tile(product, *shape, unroll, overlap)


def gemm_cycles(tile: Tile, rows: int, columns: int, length: int, segments: int = 1) -> float:
    return tile_costs(tile).cycles(rows, columns, length, segments)


def tile_costs(tile: Tile) -> TileCosts:
    """An estimate for a core that multiplies twice and loads twice a cycle."""
    product, sums, loads = tile.product, tile.rows * tile.vectors, tile.rows + tile.vectors
    if product.rows == 2:  # A pair of rows takes a shuffle, and weights take two registers.
        sums, loads = -(-tile.rows // 2) * (2 * tile.vectors + 1), loads + tile.vectors
    step = max(sums / 2, loads / 2, 2 if product.temporaries else 4) + loads / 10
    ending = 10 + sums * (1.5 + 2 * math.log2(product.lanes / product.columns))
    return TileCosts(tile.rows, tile.columns, product.group, step, ending)
