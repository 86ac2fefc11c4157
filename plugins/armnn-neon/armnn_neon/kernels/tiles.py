"""The register tiles that a matrix product may have, and those of the general kernels."""

from collections.abc import Iterator
from dataclasses import replace

from armnn_neon.kernels.gemm import Tile
from armnn_neon.simd import FLOAT_PRODUCT, Product, instruction_set

# For each number of registers, the tiles of a matrix product as (rows, registers in a row).
_TILES = {
    16: ((6, 2), (5, 2), (4, 3), (3, 3), (8, 1), (4, 2)),
    32: ((6, 4), (5, 4), (8, 3), (7, 3), (8, 2), (8, 1), (4, 4), (5, 5)),
}
_PAIRED_TILES = ((4, 6), (6, 3))  # Also these, where rows are multiplied two at a time.
_WORDS = ("int16", "float16")
MOST_ROWS = 8
_MOST_SUMS_IN_ONE_ROW = 12
_MOST_STREAMS = 4  # Main memory gives no more to more.


def float_products() -> list[Product]:
    """The products of floats, with each size of group."""
    groups = (1 << power for power in range(instruction_set().lanes.bit_length()))
    return [replace(FLOAT_PRODUCT, group=group) for group in groups]


def shapes(product: Product) -> Iterator[tuple[int, int]]:
    """The rows, and registers in a row, of the tiles that fit in the register file.

    Each width is another general kernel, so the rarer products have fewer.
    """
    registers = instruction_set().registers
    widest = 3 if product.columns < product.lanes else 4 if product.input in _WORDS else 6
    for height, width in _TILES[registers] + (_PAIRED_TILES if product.rows == 2 else ()):
        if width <= widest and product.registers(height, width) <= registers:
            yield height, width


def general_tile(product: Product, vectors: int, *, wide: bool = False) -> Tile:
    """The tile that reads any block of so many registers, and any depth."""
    rows = max(height for height, width in shapes(product) if width >= vectors)
    unroll = product.steps_per_load
    return Tile(product, rows, vectors * product.columns, unroll, wide=wide, is_ragged=unroll > 1)


def most_side_by_side(tile: Tile) -> int:
    """How many blocks one row may meet at once."""
    return max(1, min(_MOST_STREAMS, _MOST_SUMS_IN_ONE_ROW // tile.vectors))


def general_side_by_side(tile: Tile) -> int:
    """The same for the general kernel, where there are several blocks."""
    is_rare = tile.wide or tile.product.columns < instruction_set().lanes
    return 1 if is_rare else most_side_by_side(tile)


def general_kernel_slices(tile: Tile) -> bool:
    return tile.product == FLOAT_PRODUCT and tile.vectors > 1
