"""How far apart two sets of tensors are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from armnn_core.backend import Array

from .. import terminal
from ..report import Document
from ..results.containers import as_arrays

FLOAT_ERROR = 1e-3
"""Ten times the relative L2 error that our tests allow a float model against its own runtime."""
_OUTPUTS_SHOWN = 8


@dataclass(frozen=True)
class Difference:
    """In stored values."""

    differing: int
    values: int
    largest: float
    relative_l2: float

    @classmethod
    def between(cls, found: Sequence[Array], expected: Sequence[Array]) -> Difference:
        if any(x.dtype.kind in "OU" for x in found):  # Two strings are equal, or 1 apart.
            differs = [np.asarray(x.shape != y.shape or x != y) for x, y in zip(found, expected)]
            found, expected = [x + 1 for x in differs], [np.ones(x.shape) for x in differs]
        ours, theirs = (
            np.concatenate([x.ravel().astype(np.result_type(x, np.float64)) for x in arrays])
            for arrays in (found, expected)
        )
        if [x.shape for x in found] != [x.shape for x in expected]:  # They depend on the data.
            count = max(ours.size, theirs.size)
            return cls(count, count, math.inf, math.inf)
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        with np.errstate(all="ignore"):
            errors = np.abs(ours[differs] - theirs[differs])
            size = np.linalg.norm(theirs[np.isfinite(theirs)])
            relative = np.linalg.norm(errors) / size if errors.size else 0.0
        return cls(errors.size, ours.size, float(errors.max(initial=0)), float(relative))


def output_differences(found: Mapping[str, Any], expected: Mapping[str, Any]) -> list[Document]:
    (ours, _), (theirs, _) = as_arrays(found), as_arrays(expected)
    return [
        {"name": name, **asdict(Difference.between([ours.get(name, np.empty(0))], [x]))}
        for name, x in theirs.items()
    ]


def show_outputs(document: Document) -> None:
    """After the verdict. Nearly all floats differ in their last bits, so none are counted."""
    outputs = document["outputs"]
    if not any(x["differing"] for x in outputs):
        return terminal.say("The whole model's outputs are identical.")
    terminal.say()
    terminal.say(
        "Rounding adds up over the layers to this:" if document["agree"] else "The result of that:"
    )
    worst = sorted(outputs, key=lambda x: x["relative_l2"], reverse=True)[:_OUTPUTS_SHOWN]
    rows = [(x["name"], f"{x['largest']:.3g}", f"{x['relative_l2']:.3g}") for x in worst]
    terminal.table(["Output", ">Largest difference", ">Relative L2"], rows)
    if len(outputs) > len(worst):
        terminal.say(f"The other {len(outputs) - len(worst)} outputs are closer.")
