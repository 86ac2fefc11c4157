"""Tables of indices and counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def accumulated(first: float, step: float, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`count` terms, rounded after every step, as TFLite's RANGE gives them."""
    terms = np.full(count, step, dtype)
    terms[:1] = first
    return np.cumsum(terms, dtype=dtype)


def coordinates(*shape: int) -> NDArray[Any]:
    """Of each element, along a last axis."""
    return np.moveaxis(np.indices(shape, np.int32), 0, -1)


def nearest(source: int, target: int, align_corners: bool, half_pixel: bool) -> NDArray[Any]:
    """For resizing, in float32 as in TFLite: a wider type breaks some ties the other way."""
    trim = int(align_corners and target > 1)
    step = np.float32(source - trim) / np.float32(target - trim)
    centres = (np.arange(target, dtype=np.float32) + np.float32(0.5 if half_pixel else 0)) * step
    indices = np.floor(centres.astype(np.float64) + (0.5 if align_corners else 0))
    return np.minimum(indices, source - 1).astype(np.int32)


def evenly_spaced(first: float, step: float, count: int) -> NDArray[Any]:
    """`count` terms, each rounded once."""
    return first + np.arange(count) * step


def frame_indices(count: int, length: int, stride: int) -> NDArray[Any]:
    """[count, length]: the samples of each frame of a signal."""
    return np.arange(count)[:, None] * stride + np.arange(length)


def padded_indices(size: int, before: int, after: int, mode: str) -> NDArray[Any]:
    """The element that each place of a padded axis repeats."""
    return np.pad(np.arange(size), (before, after), mode)  # type: ignore[call-overload]
