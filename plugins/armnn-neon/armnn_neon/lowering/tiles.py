"""The choice of register tiles."""

from dataclasses import replace

from armnn_neon.kernels.gemm import Tile
from armnn_neon.simd import Product, instruction_set

# For each number of registers, the tiles of a matrix product as (rows, registers in a row).
_GEMM_TILES = {
    16: ((6, 2), (5, 2), (4, 3), (3, 3), (8, 1), (4, 2), (2, 4), (1, 8)),
    32: ((6, 4), (5, 4), (8, 3), (7, 3), (8, 2), (8, 1), (4, 4), (2, 8), (1, 8)),
}

# And the pixels in a tile of a depthwise convolution.
_STRIP_PIXELS = {16: (8, 7, 6, 5, 4, 3, 2, 1), 32: (8, 7, 6, 5, 4, 3, 2, 1)}


def choose_tile(product: Product, rows: int, columns: int, steps: int, length: int) -> Tile:
    """The fastest tile for `rows` by `columns` sums of `steps` instructions each.

    `length` is the number of steps in a segment.
    """
    target = instruction_set()
    tiles = [
        Tile(product, min(height, rows), min(width * target.lanes, columns))
        for height, width in _GEMM_TILES[target.registers]
        if height == 1 or height * width + width + 1 + product.temporaries <= target.registers
    ]
    tile = min(tiles, key=lambda tile: gemm_cycles(tile, rows, columns, steps))
    return replace(tile, unroll=next(count for count in (2, 3, 5, 1) if length % count == 0))


def gemm_cycles(tile: Tile, rows: int, columns: int, steps: int) -> float:
    """An estimate for a core that multiplies twice and loads twice a cycle."""
    sums = tile.rows * tile.vectors
    latency = 2 if tile.product.temporaries else 4
    step = max(sums / 2, (tile.rows + tile.vectors) / 2, latency) + (tile.rows + tile.vectors) / 10
    return -(-rows // tile.rows) * -(-columns // tile.columns) * (steps * step + 1.5 * sums + 10)


def strip_pixels(width: int, taps: int, stride: int) -> int:
    """How many pixels of a row of `width` a depthwise tile should have."""

    def cycles(pixels: int) -> float:
        loads = (pixels - 1) * stride + 2 * taps
        return -(-width // pixels) * (max(pixels / 2, 3) * taps + loads / 4 + 2)

    choices = _STRIP_PIXELS[instruction_set().registers]
    return min((pixels for pixels in choices if pixels <= width), key=cycles)
