"""The counts of rows that a matrix product is planned for."""

from collections.abc import Iterator
from dataclasses import replace

from armnn_core.backend import sizes
from armnn_neon.compiler.plan import Plan
from armnn_neon.lowering.geometry import Geometry

_MANY_ROWS = 54  # It favours tiles of six rows, with which 7 or 13 rows read the weights least.
_MOST_TOKENS = 256  # Open rows that are typically more than this are pixels.


def may_have_few_rows(geometry: Geometry) -> bool:
    """Whether its rows are a batch or tokens: open, and as likely to be 1 or 7 as many."""
    rows = geometry.pixels
    is_any_count = sizes.is_open(rows) and sizes.known_factor(rows) == 1
    return is_any_count and geometry.is_pointwise and sizes.typical(rows) <= _MOST_TOKENS


def may_have_one_row(geometry: Geometry) -> bool:
    """Whether there are calls at which reading the weights is all the cost."""
    return geometry.pixels == 1 or may_have_few_rows(geometry)


def rows_to_tile(geometry: Geometry) -> int:
    """How many rows to choose a tile for. One row needs none of its own: it joins blocks."""
    return _MANY_ROWS if may_have_one_row(geometry) else sizes.typical(geometry.pixels)


def row_ranges(plan: Plan, geometry: Geometry) -> Iterator[Geometry]:
    """The geometry, or its cases of one row and of more. The loop's steps run only in theirs."""
    if not may_have_few_rows(geometry):
        yield geometry
        return
    with plan.only_where(sizes.equal(geometry.pixels, 1)):
        one_row = Geometry.of_matrices(geometry.batch, 1, geometry.channels)
        yield replace(one_row, groups=geometry.groups)
    with plan.only_where(geometry.pixels > 1):
        yield geometry
