"""Layers that rescale values by statistics. Quantized ones compute in float32."""

from dataclasses import KW_ONLY, dataclass

from ..graph.tensor import Quantization, TensorInfo
from .descriptor import (
    Requantizing,
    require,
    require_integers,
    require_real,
    require_same_type,
    require_shape,
)


def _check_channels(x: TensorInfo, **parameters: TensorInfo) -> TensorInfo:
    require(x.rank, "the input must not be a scalar")
    require_real(x, *parameters.values())
    for name, info in parameters.items():
        require_shape(name, info, x.shape[-1:])
        if x.quantization is None:
            require_same_type(x, info)
    return x


@dataclass(frozen=True, kw_only=True)
class BatchNormalization(Requantizing):
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, per index of the last axis."""

    epsilon: float = 1e-5

    def infer(
        self,
        x: TensorInfo,
        mean: TensorInfo,
        variance: TensorInfo,
        gamma: TensorInfo,
        beta: TensorInfo,
    ) -> TensorInfo:
        return _check_channels(x, mean=mean, variance=variance, gamma=gamma, beta=beta)


@dataclass(frozen=True, kw_only=True)
class LayerNormalization(Requantizing):
    """As BatchNormalization, with the mean and variance of each row along the last axis."""

    epsilon: float = 1e-5

    def infer(self, x: TensorInfo, gamma: TensorInfo, beta: TensorInfo) -> TensorInfo:
        return _check_channels(x, gamma=gamma, beta=beta)


@dataclass(frozen=True, kw_only=True)
class L2Normalization(Requantizing):
    """`x / max(sqrt(sum(x * x)), epsilon)` along the last axis."""

    epsilon: float = 1e-6

    def infer(self, x: TensorInfo) -> TensorInfo:
        return _check_channels(x)


@dataclass(frozen=True)
class Normalization(Requantizing):
    """Local response normalization: `x / (bias + alpha * sum(x * x)) ** beta`.

    The sum is over `size` neighbours along the last axis, `(size - 1) // 2` of them before.
    """

    size: int
    _: KW_ONLY
    alpha: float = 1.0
    beta: float = 0.5
    bias: float = 1.0

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_integers("size", (self.size,), 1, 1)
        return _check_channels(x)


@dataclass(frozen=True, kw_only=True)
class Softmax(Requantizing):
    """`exp(beta * x)`, divided by its sum along `axis`."""

    axis: int = -1
    beta: float = 1.0

    def infer(self, x: TensorInfo) -> TensorInfo:
        return _check_channels(x)

    def can_produce(self, inferred: TensorInfo, wanted: TensorInfo) -> bool:
        """Probabilities of an 8-bit input may have 16 bits."""
        finer = TensorInfo(inferred.shape, "int16", inferred.quantization and Quantization(1))
        return super().can_produce(inferred, wanted) or super().can_produce(finer, wanted)


@dataclass(frozen=True, kw_only=True)
class LogSoftmax(Requantizing):
    """The logarithm of Softmax."""

    axis: int = -1
    beta: float = 1.0

    def infer(self, x: TensorInfo) -> TensorInfo:
        return _check_channels(x)
