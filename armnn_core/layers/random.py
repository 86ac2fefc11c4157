"""Random numbers, as a function of a key, so that every backend draws the same ones."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ..graph.tensor import Shape, TensorInfo
from .descriptor import Descriptor, require, require_choice


@dataclass(frozen=True)
class Random(Descriptor):
    """float32 values of `shape`, "uniform" in [0, 1) or standard "normal", from an int64 scalar.

    Element `i` comes from output `i` of SplitMix64, seeded with that key. Its top 24 bits over
    2**24 are `u`, the uniform value, and its low 24 bits likewise `v`. The normal value is
    `sqrt(-2 * log(1 - u)) * cos(2 * pi * v)`.
    """

    shape: Shape
    _: KW_ONLY
    distribution: str = "uniform"

    def infer(self, key: TensorInfo) -> TensorInfo:
        require_choice("distribution", self.distribution, ("uniform", "normal"))
        require(key == TensorInfo((), np.int64), f"the key must be an int64 scalar, not {key}")
        return TensorInfo(self.shape)

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 1)
