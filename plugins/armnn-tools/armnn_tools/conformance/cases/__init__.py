"""The list of cases."""

from ..sketch import Case
from . import (
    elementwise,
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
)
