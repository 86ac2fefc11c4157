"""PyTorch's interpolation and adaptive pooling along one axis, as weighted sums of source elements.

A table has a row for each of `target` outputs, and a column for each of its taps.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]


def scaled_size(size: int, factor: float) -> int:
    return max(math.floor(size * factor), 0)


class Interpolation(NamedTuple):
    mode: str
    """One of "nearest", "nearest_exact", "linear", "cubic" and "area"."""
    align_corners: bool = False
    antialias: bool = False
    factor: float | None = None
    """The scale that the caller gave, which then counts instead of `target / source`."""
    precision: str = "float32"
    """PyTorch computes coordinates in the tensor's own type."""

    def tap_count(self, source: int, target: int) -> int:
        if self.mode == "area":
            return source // max(target, 1) + (2 if source % max(target, 1) else 0)
        radius = {"linear": 1, "cubic": 2}.get(self.mode)
        if radius and self.antialias:
            return 2 * math.ceil(radius * max(self._step(source, target), 1)) + 1
        return 2 * radius if radius else 1

    def indices(self, source: int, target: int) -> Table:
        return np.clip(self._taps(source, target)[0], 0, source - 1)

    def weights(self, source: int, target: int) -> Table:
        return self._taps(source, target)[1]

    def _step(self, source: int, target: int) -> Any:
        """How far apart neighbouring outputs lie in the source."""
        real = np.dtype(self.precision).type
        if self.align_corners:
            return real(source - 1) / real(target - 1) if target > 1 else real(0)
        return real(1 / self.factor) if self.factor else real(source) / real(max(target, 1))

    def _taps(self, source: int, target: int) -> tuple[Table, Table]:
        outputs, taps = np.arange(target)[:, None], np.arange(self.tap_count(source, target))
        if self.mode == "area":
            first, stop = outputs * source // target, -(-(outputs + 1) * source // target)
            return np.minimum(first + taps, stop - 1), (first + taps < stop) / (stop - first)
        step, places = self._step(source, target), outputs.astype(self.precision)
        if self.mode.startswith("nearest"):
            centres = (places + (0.5 if self.mode == "nearest_exact" else 0)) * step
            return np.floor(centres).astype(np.int64), np.ones((target, 1))
        if self.antialias:
            centres, stretch = step * (places + 0.5), max(step, 1)
            support = stretch * (1 if self.mode == "linear" else 2)
            indices = np.maximum(centres - support + 0.5, 0).astype(np.int64) + taps
            weights = self._kernel((indices - centres + 0.5) / stretch) * (indices < source)
            totals = weights.sum(1, keepdims=True)
            return indices, weights / np.where(totals, totals, 1)
        if self.mode == "linear" and source == target:
            return outputs + 0 * taps, np.tile([1.0, 0.0], (target, 1))
        centres = step * places if self.align_corners else step * (places + 0.5) - 0.5
        indices = np.floor(centres).astype(np.int64) + taps - (len(taps) // 2 - 1)
        return indices, self._kernel(indices - centres)

    def _kernel(self, offsets: Table) -> Table:
        distances = np.abs(offsets)
        if self.mode == "linear":
            return np.maximum(1 - distances, 0)
        a = -0.5 if self.antialias else -0.75
        near = np.polyval([a + 2, -a - 3, 0, 1], distances)
        far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
        return np.where(distances <= 1, near, far * (distances < 2))
