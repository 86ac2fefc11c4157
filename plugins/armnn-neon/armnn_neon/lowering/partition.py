"""How the rows and the blocks of columns of a matrix product are cut into tasks."""

import itertools
from typing import NamedTuple

from armnn_neon.kernels.gemm import Tile
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.native.plan import Plan

Range = tuple[int, int]

# A task's input should stay in the second-level cache. But each task reads all its weights, so
# where those are larger than that, it needs enough rows to hide the reading.
_BAND_BYTES = 96 * 1024
_ROWS_TO_HIDE_WEIGHTS = 192
# Each task stages its input anew, which takes as long as multiplying it by a few columns.
_COLUMNS_TO_HIDE_STAGING = 192


class Traffic(NamedTuple):
    """The bytes that the product of one image touches."""

    input: int
    weights: int
    output: int


def ranges(count: int, parts: int) -> list[Range]:
    """`range(count)` in at most `parts` nearly equal pieces."""
    parts = min(parts, count)
    return list(itertools.pairwise(count * part // parts for part in range(parts + 1)))


def tiled_ranges(count: int, tile: int, parts: int) -> list[Range]:
    """The same in whole tiles. A last piece of less than a tile overlaps the one before."""
    tiles = ranges(-(-count // tile), parts)
    return [(min(first * tile, count - tile), min(end * tile, count)) for first, end in tiles]


def partition(
    plan: Plan, cycles: float, geometry: Geometry, tile: Tile, blocks: int, traffic: Traffic
) -> tuple[list[Range], list[Range]]:
    """Bands of an image's output rows, and ranges of blocks. Each pair of them is a task."""
    height, width = geometry.vertical.outputs, geometry.horizontal.outputs
    rows_per_tile = -(-tile.rows // width)
    threads = -(-plan.threads_for(cycles) // geometry.batch)
    wanted = -(-plan.task_count(cycles) // geometry.batch)
    bands, splits = -(-traffic.input // _BAND_BYTES), 1
    if traffic.weights > _BAND_BYTES:
        bands = min(bands, -(-height * width // _ROWS_TO_HIDE_WEIGHTS))
    if traffic.weights > 2 * (traffic.input + traffic.output) or height < threads * rows_per_tile:
        # Each thread then reads only its share of the weights.
        most = max(threads, blocks * tile.columns // _COLUMNS_TO_HIDE_STAGING)
        splits = min(min(wanted, most) // threads * threads, blocks)
        bands = max(bands, -(-threads // splits))
    else:
        # A band wastes up to one tile of rows, so it should have several.
        bands = max(bands, min(wanted, height * width // (8 * tile.rows)))
        bands += -bands % threads
    return tiled_ranges(height, rows_per_tile, bands), ranges(blocks, splits)
