"""Layers that find a number of things which depends on the data.

Each fills the first rows of outputs that have room for the most there can be, sets the other rows
to 0, and gives their number as its last output, an int32 scalar. Where the most would be vast, a
layer has less `room`: it then fills only that many rows, and still counts all that it finds.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..graph.sizes import minimum
from ..graph.tensor import STRING, TensorInfo
from .descriptor import Descriptor, require, require_integers, require_rank, require_shape

_COUNT = TensorInfo((), np.int32)


class Selecting(Descriptor):
    """A layer whose last output counts the rows that it has filled."""

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 1) if getattr(self, "room", None) is None else (1, 2)


def _rows(room: int | None, most: int) -> int:
    require_integers("room", () if room is None else (room,), room is not None, 0)
    return most if room is None else room


def _require_plain(x: TensorInfo) -> None:
    require(x.dtype.kind in "fiub" and not x.quantization, f"it takes plain numbers, not {x}")


@dataclass(frozen=True)
class NonZero(Selecting):
    """The int64 coordinates [size, rank] of the elements that are not 0, in row-major order."""

    _: KW_ONLY
    room: int | None = None

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        _require_plain(x)
        return TensorInfo((_rows(self.room, x.size), x.rank), np.int64), _COUNT


@dataclass(frozen=True, kw_only=True)
class Unique(Selecting):
    """The distinct rows of x [N, ...], in the order of their first occurrence or else `sorted`.

    The outputs are int32 [N]: where each first occurs, which of them each row of `x` is (all N are
    filled), and how often each occurs. A NaN equals another, and is the largest value.
    """

    takes_strings = True

    sorted: bool = False

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        if x.dtype != STRING:
            _require_plain(x)
        require(x.rank > 0, "a scalar has no rows")
        return *[TensorInfo(x.shape[:1], np.int32)] * 3, _COUNT


@dataclass(frozen=True)
class NonMaxSuppression(Selecting):
    """For each image and class, the best boxes that do not overlap a better one too much.

    Boxes [B, N, 4] are any two opposite corners, scores are [B, C, N], and the thresholds are
    scalars, all float32. A box is a candidate if its score is no NaN, and above `score_threshold`
    if there is one. Among equal scores the lower index comes first. It is dropped if its
    intersection over union with a kept box is above `iou_threshold`; one without area never is.
    The output is int64 [B * C * min(most, N), 3], with rows of (image, class, box).
    """

    most: int
    """For one image and class."""
    _: KW_ONLY
    room: int | None = None

    def infer(
        self,
        boxes: TensorInfo,
        scores: TensorInfo,
        iou_threshold: TensorInfo,
        score_threshold: TensorInfo | None = None,
    ) -> tuple[TensorInfo, ...]:
        require_integers("most", (self.most,), 1, 0)
        require_rank("scores", scores, 3)
        images, classes, count = scores.shape
        require_shape("boxes", boxes, (images, count, 4))
        for threshold in iou_threshold, score_threshold or iou_threshold:
            require_rank("thresholds", threshold, 0)
        for x in boxes, scores, iou_threshold, score_threshold or scores:
            require(x.dtype == np.float32, f"it takes float32, not {x}")
        rows = _rows(self.room, images * classes * minimum(self.most, count))
        return TensorInfo((rows, 3), np.int64), _COUNT
