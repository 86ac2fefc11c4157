"""Turns a function and rows of arguments into cases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from armnn_core import Tensor

from ..sketch import Case

FLOAT = ("float32",)
EIGHT_BIT = ("qint8", "quint8")
COMMON = (*FLOAT, *EIGHT_BIT)
REAL = (*COMMON, "qint16", "float16")
FULL_SIZE = "full size"
"""In the name of each case that has the sizes of real models."""


def cases(
    layer_type: str,
    draw: Callable[..., Tensor | Sequence[Tensor]],
    kinds: Iterable[str],
    rows: Mapping[str, Mapping[str, Any]],
    *,
    invalid_inputs: bool = False,
) -> list[Case]:
    """A case "layer_type/kind/row name" for `draw(sketch, kind=kind, **row)`, for each of both."""
    return [
        Case(f"{layer_type}/{kind}/{name}", partial(draw, kind=kind, **row), invalid_inputs)
        for kind in kinds
        for name, row in rows.items()
    ]
