"""The tables of ONNX's Resize: where each output index lies in the input. Sizes here are plain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# How near a coordinate must be to a tie to count as one. It is ONNX Runtime's margin.
TIE_MARGIN = 1e-6


class Axis(NamedTuple):
    source: int
    target: int
    numerator: float
    denominator: int
    start: float = 0.0
    end: float = 1.0

    @property
    def scale(self) -> float:
        """Only roughly `target / source`, if the model gives it."""
        return self.numerator / self.denominator if self.denominator else 1.0


def _half_pixel(x: Array, axis: Axis) -> Array:
    return (x + 0.5) / axis.scale - 0.5


def _crop(x: Array, axis: Axis) -> Array:
    fraction = x / (axis.target - 1) if axis.target > 1 else x + 0.5
    return (axis.start + fraction * (axis.end - axis.start)) * (axis.source - 1)


# Where output index `x` lies in the input.
COORDINATES: dict[str, Callable[[Array, Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda x, axis: (
        _half_pixel(x, axis) + (axis.source - axis.target / axis.scale) / 2
    ),
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) if axis.target > 1 else x,
    "align_corners": lambda x, axis: x * (axis.source - 1) / max(axis.target - 1, 1),
    "asymmetric": lambda x, axis: x / axis.scale,
    "tf_half_pixel_for_nn": lambda x, axis: (x + 0.5) / axis.scale,
    "tf_crop_and_resize": _crop,
}
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - TIE_MARGIN),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + TIE_MARGIN),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class Sampler:
    """Each method takes the fields of an `Axis`, and gives a table with a row for each output."""

    transform: str
    exact: bool
    """Sizes give exact ratios, which must not miss a pixel's edge. Scales are only float32."""
    rounding: str = ""
    """Before opset 11 there was no choice."""
    cubic: float | None = None
    antialias: bool = False
    exclude_outside: bool = False

    def nearest(self, *fields: Any) -> Array:
        axis = Axis(*fields)
        centres = self._centres(axis)
        if self.rounding:
            indices = ROUNDINGS[self.rounding](centres.astype(np.float64))
        else:
            indices = np.ceil(centres) if axis.scale < 1 else np.floor(centres)
        return np.clip(indices, 0, axis.source - 1)

    def beyond(self, *fields: Any) -> Array:
        centres = self._centres(axis := Axis(*fields))
        return (centres < 0) | (centres > axis.source - 1)

    def reach(self, *fields: Any) -> int:
        """How many inputs on each side have a weight."""
        return int(np.ceil((1 if self.cubic is None else 2) / self._stretch(Axis(*fields))))

    def indices(self, *fields: Any) -> Array:
        return np.clip(self._taps(axis := Axis(*fields)), 0, axis.source - 1)

    def weights(self, *fields: Any) -> Array:
        indices = self._taps(axis := Axis(*fields))
        distances = np.abs(indices - self._centres(axis)[:, None]) * self._stretch(axis)
        if (a := self.cubic) is None:
            weights = np.maximum(1 - distances, 0)
        else:
            near = np.polyval([a + 2, -a - 3, 0, 1], distances)
            far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
            weights = np.where(distances <= 1, near, far * (distances < 2))
        if self.exclude_outside:
            weights *= (indices >= 0) & (indices < axis.source)
        totals = weights.sum(1, keepdims=True)
        return weights / np.where(totals, totals, 1)

    def _stretch(self, axis: Axis) -> float:
        return axis.scale if self.antialias and 0 < axis.scale < 1 else 1

    def _taps(self, axis: Axis) -> Array:
        reach = self.reach(*axis)
        return np.floor(self._centres(axis))[:, None] + np.arange(1 - reach, reach + 1)

    def _centres(self, axis: Axis) -> Array:
        outputs = np.arange(axis.target, dtype=np.float64 if self.exact else np.float32)
        if not axis.target:
            return outputs
        centres = COORDINATES[self.transform](outputs, axis)
        if not self.exact:
            return centres
        return np.where(np.abs(centres - np.rint(centres)) < TIE_MARGIN, np.rint(centres), centres)


def is_scale(factor: float) -> int:
    return int(0 < factor < 2**31)


def scaled_size(size: int, factor: float) -> int:
    if factor == 1 or not is_scale(factor):
        return size
    return int(np.float32(factor) * np.float32(max(size, 0)))


def common_ratio(smallest: bool, *numbers: int) -> tuple[int, int]:
    ratios = [(m, n) if n else (1, 1) for m, n in zip(numbers, numbers[len(numbers) // 2 :])]
    return (min if smallest else max)(ratios, key=lambda ratio: ratio[0] / ratio[1])


def rounded_size(size: int, numerator: int, denominator: int) -> int:
    return int(numerator / denominator * size + 0.5 + TIE_MARGIN)
