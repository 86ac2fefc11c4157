"""The tasks of matrix products, and the tables that their kernels read."""

import math
from typing import NamedTuple

import numpy as np

from armnn_core.backend import Array
from armnn_neon.runtime.formulas.tasks import task_count, threads_for
from armnn_neon.runtime.records import BLOCK, PAIR
from armnn_neon.runtime.target import processor

# A task's input should stay in the second-level cache. But each task reads all its weights, so
# where those are larger than that, it needs enough rows to hide the reading.
_BAND_BYTES = 96 * 1024
_ROWS_TO_HIDE_WEIGHTS = 192
# Each task stages its input anew, which takes as long as multiplying it by a few columns.
_COLUMNS_TO_HIDE_STAGING = 192
# Enough to repay the unpacking of a panel many times, and a multiple of every tile's rows.
ROWS_PER_TASK = 192
# Streamed rows read a task's weights at full speed only if there are about so many.
_BYTES_PER_TASK = 256 * 1024


class Parts(NamedTuple):
    """Bands of an image's output rows, and splits of the blocks. Each pair of them is a task."""

    bands: int
    splits: int
    band_unit: int
    """The output rows that fill a tile. A band is a whole number of these."""
    tallest: int
    """No band has more output rows."""


def cut_product(tile_rows: int, tile_columns: int, *numbers: int) -> Parts:
    """`threads` and `wanted` tasks are those for each image."""
    threads, wanted, height, width, blocks, inputs, weights, outputs = [max(n, 1) for n in numbers]
    unit = -(-tile_rows // width)
    bands, splits = -(-inputs // _BAND_BYTES), 1
    if weights > _BAND_BYTES:
        bands = min(bands, -(-height * width // _ROWS_TO_HIDE_WEIGHTS))
    if weights > 2 * (inputs + outputs) or height < threads * unit:
        # Each thread then reads only its share of the weights.
        most = max(threads, blocks * tile_columns // _COLUMNS_TO_HIDE_STAGING)
        splits = min(max(min(wanted, most) // threads, 1) * threads, blocks)
        bands = max(bands, -(-threads // splits))
    else:
        # A band wastes up to one tile of rows, so it should have several.
        bands = max(bands, min(wanted, height * width // (8 * tile_rows)))
        bands += -bands % threads
    units = -(-height // unit)
    bands = min(bands, units)
    return Parts(bands, splits, unit, min(height, -(-units // bands) * unit))


def block_starts(count: int, width: int, groups: int = 1) -> Array:
    """Where the blocks of `count` columns begin. A group's last overlaps the one before."""
    each = count // groups
    starts = np.minimum(np.arange(0, each, width), each - width)
    return starts if groups == 1 else np.add.outer(np.arange(groups) * each, starts).ravel()


def offset_grid(rows: int, row_step: int, columns: int, column_step: int) -> Array:
    return np.add.outer(np.arange(rows) * row_step, np.arange(columns) * column_step)


def block_table(
    columns: int, groups: int, channels: int, width: int, block_size: int, column_stride: int
) -> Array:
    """The `BLOCK` records. Packed weights have a `block_size`, and others a `column_stride`."""
    starts = block_starts(columns, width, groups)
    blocks = np.empty(len(starts), BLOCK)
    blocks["column"] = starts
    blocks["source"] = starts // (columns // groups) * (channels // groups) if groups > 1 else 0
    blocks["weights"] = np.arange(len(starts)) * block_size + starts * column_stride
    return blocks


def pair_table(a_repeats: tuple[bool, ...], b_repeats: tuple[bool, ...], *batch: int) -> Array:
    """For each matrix of the output, those of the operands that it is the product of."""
    pairs = np.empty([max(size, 0) for size in batch], PAIR)
    for field, repeats in ("image", a_repeats), ("matrix", b_repeats):
        shape = [1 if repeated else size for size, repeated in zip(pairs.shape, repeats)]
        pairs[field] = np.arange(math.prod(shape)).reshape(shape)
    return pairs.ravel()


def repeated_value(value: float, dtype: np.dtype[np.generic], count: int) -> Array:
    return np.full(max(count, 0), value, dtype)


def cut_panels(
    most_threads: int, most_streamed: int, rows: int, panels: int, nbytes: int, cycles_per_row: int
) -> tuple[int, int, int, int]:
    """The cycles and the tasks in all, the tasks for the same rows, and the panels of each."""
    cycles = nbytes // processor().memory_bytes_per_cycle + rows * cycles_per_row
    down, threads = -(-rows // ROWS_PER_TASK), threads_for(most_threads, cycles)
    wanted = task_count(most_threads, cycles)
    if rows <= most_streamed:
        wanted = min(wanted, threads * max(1, nbytes // (threads * _BYTES_PER_TASK)))
    chunk = -(-panels // wanted)
    across = -(-panels // chunk)
    return cycles, across * down, across, chunk


def cut_patches(
    patches: int, at_once: int, tile_rows: int, blocks: int, threads: int
) -> tuple[int, int]:
    """Into how many passes the patches are cut, and into how many splits the blocks."""
    passes = max(1, -(-patches // at_once))
    splits = min(-(-threads // passes), blocks)
    sharing = -(-threads // splits)
    return min(-(-passes // sharing) * sharing, max(0, -(-patches // tile_rows))), splits


class TileCosts(NamedTuple):
    """A tile takes `step` cycles for each `group` of a segment's elements, and then `ending`."""

    rows: int
    columns: int
    group: int
    step: float
    ending: float

    def cycles(self, rows: int, columns: int, length: int, segments: int) -> float:
        tiles = -(-rows // self.rows) * -(-columns // self.columns)
        return tiles * (segments * -(-length // self.group) * self.step + self.ending)


def product_cycles(costs: TileCosts, *extents: int) -> int:
    return max(0, round(costs.cycles(*extents)))
