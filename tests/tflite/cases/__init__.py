"""Models of one operator, with what it needs, over each operator's options and types."""

from . import arithmetic, control, indexing, movement, products, recurrent, windows

CASES = [
    case
    for module in (arithmetic, control, indexing, movement, products, recurrent, windows)
    for case in module.cases()
]
