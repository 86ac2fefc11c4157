"""The table of layer types that have kernels. Views and rewritable layers need no row."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnn_core.backend import Layer

from .products import convolution, epilogue, matmul


class Rule(NamedTuple):
    """How one layer type becomes launches."""

    lower: Callable[..., None]
    """``lower(plan, layer, *joined)`` adds the launches. Some output has elements."""
    refusal: Callable[[Layer], str | None] = lambda layer: None
    """Why the kernels cannot run this layer, which is then rewritten or declined."""
    can_join: Callable[[Layer, Sequence[Layer]], bool] = lambda layer, chain: False
    """Whether the layer can take this elementwise chain, which follows it, into its launch."""


_CONVOLUTION = Rule(convolution.lower, convolution.refusal, epilogue.can_fuse)

RULES: dict[str, Rule] = {
    "Convolution2d": _CONVOLUTION,
    "DepthwiseConvolution": _CONVOLUTION,
    "FullyConnected": Rule(matmul.lower, matmul.refusal, epilogue.can_fuse),
    "BatchMatMul": Rule(matmul.lower, matmul.refusal, epilogue.can_fuse),
}
