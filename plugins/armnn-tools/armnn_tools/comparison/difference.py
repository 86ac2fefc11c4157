"""How far apart two sets of tensors are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_core.backend import Array


@dataclass(frozen=True)
class Difference:
    """In stored values."""

    differing: int
    values: int
    largest: float
    relative_l2: float

    @classmethod
    def between(cls, found: Sequence[Array], expected: Sequence[Array]) -> Difference:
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
