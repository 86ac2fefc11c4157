"""The tasks of a product on a matrix unit."""

from typing import NamedTuple

from armnn_neon.runtime.formulas.products import Parts

_BAND_BYTES = 768 * 1024  # A task's gathered rows leave room in a second-level cache of 2 MB.
_MOST_ROWS = 512  # With more, the weights arrive sooner than they are needed anyway.
_WEIGHT_BYTES_PER_CYCLE, _GATHERED_BYTES_PER_CYCLE = 5, 6
_CYCLES_PER_BYTE = 1.5  # For a tile, and each byte of a gathered row. The unit's own limit is 1.
_CYCLES_PER_TILE = 300


class MatrixCosts(NamedTuple):
    """Tiles have `size` rows and columns, and a gathered row has `row_bytes`."""

    size: int
    row_bytes: int

    def cycles(self, rows: int, blocks: int) -> int:
        """Those of one task."""
        each = self.row_bytes * _CYCLES_PER_BYTE + _CYCLES_PER_TILE
        reading = self.size * self.row_bytes / _WEIGHT_BYTES_PER_CYCLE
        gathering = rows * self.row_bytes / _GATHERED_BYTES_PER_CYCLE
        return round(gathering + blocks * max(-(-rows // self.size) * each, reading))


def matrix_cycles(costs: MatrixCosts, rows: int, blocks: int) -> int:
    return costs.cycles(max(rows, 0), blocks)


def cut_matrix_product(costs: MatrixCosts, *numbers: int) -> Parts:
    """The cut with which the `threads` of an image end soonest.

    Each band reads all the weights, and each split gathers all the rows. So on 8 threads, 1,024
    rows are 8 bands, and 128 rows are 1 band in 8 splits.
    """
    threads, height, width, blocks = [max(n, 1) for n in numbers]
    unit = -(-costs.size // width)
    units, most_rows = -(-height // unit), min(_MOST_ROWS, _BAND_BYTES // costs.row_bytes)
    fewest = -(-units // max(most_rows // (unit * width), 1))

    def parts(bands: int, splits: int) -> Parts:
        return Parts(bands, splits, unit, min(height, -(-units // bands) * unit))

    def cycles(x: Parts) -> int:
        rounds = -(-x.bands * x.splits // threads)
        return rounds * costs.cycles(x.tallest * width, -(-blocks // x.splits))

    def filling(splits: int) -> int:
        """The most bands that take no more rounds than the fewest do."""
        return min(-(-fewest * splits // threads) * threads // splits, units)

    return min((parts(filling(x), x) for x in range(1, min(threads, blocks) + 1)), key=cycles)
