"""How the rows and the blocks of columns of a matrix product are cut into tasks."""

from typing import NamedTuple

from armnn_core.backend import sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.kernels.gemm import Tile
from armnn_neon.lowering.geometry import Geometry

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


class Parts(NamedTuple):
    """Bands of an image's output rows, and splits of the blocks. Each pair of them is a task."""

    bands: int
    splits: int
    band_unit: int
    """The output rows that fill a tile. A band is a whole number of these."""
    tallest: int
    """No band has more output rows."""


def partition(
    plan: Plan, cycles: int, geometry: Geometry, tile: Tile, blocks: int, traffic: Traffic
) -> Parts:
    """The parts of a product that takes one core about `cycles`."""
    threads, tasks = 1, 1
    if plan.threads > 1:
        threads = sizes.ceil_divide(plan.threads_for(cycles), geometry.batch)
        tasks = sizes.ceil_divide(plan.task_count(cycles), geometry.batch)
    extents = geometry.vertical.outputs, geometry.horizontal.outputs, blocks
    return sizes.computed(_partition, tile, threads, tasks, *extents, *traffic)


def _partition(tile: Tile, *numbers: int) -> Parts:
    """`threads` and `wanted` tasks are those for each image."""
    threads, wanted, height, width, blocks, inputs, weights, outputs = [max(n, 1) for n in numbers]
    unit = -(-tile.rows // width)
    bands, splits = -(-inputs // _BAND_BYTES), 1
    if weights > _BAND_BYTES:
        bands = min(bands, -(-height * width // _ROWS_TO_HIDE_WEIGHTS))
    if weights > 2 * (inputs + outputs) or height < threads * unit:
        # Each thread then reads only its share of the weights.
        most = max(threads, blocks * tile.columns // _COLUMNS_TO_HIDE_STAGING)
        splits = min(max(min(wanted, most) // threads, 1) * threads, blocks)
        bands = max(bands, -(-threads // splits))
    else:
        # A band wastes up to one tile of rows, so it should have several.
        bands = max(bands, min(wanted, height * width // (8 * tile.rows)))
        bands += -bands % threads
    units = -(-height // unit)
    bands = min(bands, units)
    return Parts(bands, splits, unit, min(height, -(-units // bands) * unit))
