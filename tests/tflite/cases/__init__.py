"""One-operator models, over each operator's options and types."""

from . import arithmetic, indexing, movement, products, recurrent, windows

CASES = [
    case
    for module in (arithmetic, indexing, movement, products, recurrent, windows)
    for case in module.cases()
]
