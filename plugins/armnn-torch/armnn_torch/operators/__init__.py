"""The rules, by the name of an ATen operator, or of one of its overloads ("max.dim")."""

from ..call import Rule
from . import (
    activations,
    arithmetic,
    attention,
    control,
    generators,
    indexing,
    movement,
    normalization,
    products,
    recurrent,
    reduction,
    resize,
    scalars,
    scatter,
    selection,
    spatial,
    views,
)

_MODULES = (
    *(activations, arithmetic, attention, control, generators, indexing, movement, normalization),
    *(products, recurrent, reduction, resize, scalars, scatter, selection, spatial, views),
)
# A module lists under one key, with spaces between them, the names that share a rule.
RULES: dict[str, Rule] = {
    name: rule for module in _MODULES for key, rule in module.RULES.items() for name in key.split()
}

INVERSES: dict[str, Rule] = {
    "select": scatter.select_scatter,
    "slice": scatter.slice_scatter,
    **dict.fromkeys(views.ORDER_KEEPING, lambda x, src: src.reshape(*x.shape)),
}
"""How to write `src` to a view of `x`, where there is a quicker way than element by element."""
