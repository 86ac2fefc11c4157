"""The list of cases."""

from ..sketch import Case
from . import (
    elementwise,
    full_size,
    fusions,
    indexing,
    movement,
    products,
    selection,
    sequences,
    statistics,
    transformers,
    trees,
)
from .table import FULL_SIZE

CASES: tuple[Case, ...] = (
    *products.CASES,
    *elementwise.CASES,
    *statistics.CASES,
    *movement.CASES,
    *indexing.CASES,
    *sequences.CASES,
    *selection.CASES,
    *transformers.CASES,
    *trees.CASES,
    *fusions.CASES,
    *full_size.CASES,
)
SMALL_CASES = tuple(case for case in CASES if FULL_SIZE not in case.name)
