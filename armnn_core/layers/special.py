"""The ends of vision and audio pipelines."""

from dataclasses import dataclass

from ..graph.sizes import equal
from ..graph.tensor import TensorInfo
from .descriptor import (
    Descriptor,
    require,
    require_integers,
    require_rank,
    require_real,
    require_shape,
)


@dataclass(frozen=True, kw_only=True)
class DetectionPostProcess(Descriptor):
    """Decodes SSD boxes and suppresses overlapping ones, as TFLite_Detection_PostProcess does.

    The inputs are encodings [B, A, 4 or more] and anchors [A, 4], both as (y, x, height, width),
    with scores [B, A, classes] between them, which may start with a background column. The outputs
    are float32: boxes [B, D, 4] as (top, left, bottom, right), classes [B, D], scores [B, D] and
    counts [B], where D is `max_detections * max_classes_per_detection`.
    """

    num_classes: int
    max_detections: int
    score_threshold: float
    iou_threshold: float
    scales: tuple[float, float, float, float] = (10.0, 10.0, 5.0, 5.0)
    max_classes_per_detection: int = 1
    detections_per_class: int = 100
    regular_nms: bool = False

    def infer(
        self, encodings: TensorInfo, scores: TensorInfo, anchors: TensorInfo
    ) -> tuple[TensorInfo, ...]:
        require_real(encodings, scores, anchors)
        require_rank("encodings", encodings, 3)
        require_rank("scores", scores, 3)
        for field in "num_classes", "max_classes_per_detection", "detections_per_class":
            require_integers(field, (getattr(self, field),), 1, 1)
        require(len(self.scales) == 4, f"scales must be four numbers, not {self.scales}")
        batch, count, coordinates = encodings.shape
        require(coordinates >= 4, f"encodings {encodings.shape} have fewer than 4 coordinates")
        require_shape("anchors", anchors, (count, 4))
        require(
            equal(scores.shape[0], batch)
            & equal(scores.shape[1], count)
            & (int(scores.shape[2]) - self.num_classes in (0, 1)),
            f"scores {scores.shape} do not fit {count} anchors and {self.num_classes} classes",
        )
        rows = (batch, self.max_detections * self.max_classes_per_detection)
        return TensorInfo((*rows, 4)), TensorInfo(rows), TensorInfo(rows), TensorInfo((batch,))


@dataclass(frozen=True, kw_only=True)
class Fft(Descriptor):
    """The discrete Fourier transform of [..., N, 2], whose last axis is (real, imaginary).

    The `inverse` divides by N.
    """

    inverse: bool = False

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(
            x.dtype.kind == "f" and x.rank >= 2 and equal(x.shape[-1], 2) & (x.shape[-2] > 0),
            f"it takes floats of shape [..., N, 2], not {x}",
        )
        return x
