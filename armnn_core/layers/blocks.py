"""Layers whose weights stay packed: N rows of K small integers, in blocks that each have a scale.

The weights are [N, blocks, bytes]. With 8 bits they are uint8 or int8; with 4 bits they are uint8,
and each byte holds two values, the first in its low half. Scales, of any float dtype, and zero
points, of the weights' dtype, are [N, blocks]. A real weight is `(value - zero point) * scale`, in
float32. The last block of a row may reach beyond K.
"""

from dataclasses import KW_ONLY, dataclass

from ..graph.tensor import TensorInfo
from .descriptor import Composite, require, require_rank, require_same_type, require_shape


def check_blocks(
    bits: int, depth: int, weights: TensorInfo, scales: TensorInfo, zero_points: TensorInfo
) -> None:
    require(bits in (4, 8), f"bits is {bits}; choose 4 or 8")
    require_rank("weights", weights, 3)
    dtypes = ("uint8", "int8") if bits == 8 else ("uint8",)
    require(
        weights.dtype in dtypes and not weights.quantization, f"its weights cannot be {weights}"
    )
    require(scales.dtype.kind == "f", f"its scales must be floats, not {scales}")
    require_same_type(weights, zero_points)
    require_shape("scales", scales, weights.shape[:2])
    require_shape("zero points", zero_points, weights.shape[:2])
    block = int(weights.shape[2]) * 8 // bits
    require(
        block and depth and -(-depth // block) == int(weights.shape[1]),
        f"weights {weights.shape} of {bits} bits do not hold rows of {depth}",
    )


@dataclass(frozen=True)
class BlockFullyConnected(Composite):
    """Floats x [..., K], weights, scales, zero points and bias [N] give [..., N].

    With `may_round`, a backend may round each row of x, or each block of one, to 8 bits.
    """

    bits: int
    _: KW_ONLY
    may_round: bool = False

    def infer(
        self,
        x: TensorInfo,
        weights: TensorInfo,
        scales: TensorInfo,
        zero_points: TensorInfo,
        bias: TensorInfo | None = None,
    ) -> TensorInfo:
        require(x.dtype in ("float16", "float32") and x.rank, f"it cannot multiply {x}")
        check_blocks(self.bits, int(x.shape[-1]), weights, scales, zero_points)
        if bias:
            require_same_type(x, bias)
            require_shape("bias", bias, weights.shape[:1])
        return x.with_shape((*x.shape[:-1], weights.shape[0]))


@dataclass(frozen=True)
class BlockGather(Composite):
    """Weights, scales, zero points and indices [...] give the real rows, float32 [..., `depth`].

    The indices are as for Gather.
    """

    bits: int
    depth: int

    def infer(
        self, weights: TensorInfo, scales: TensorInfo, zero_points: TensorInfo, indices: TensorInfo
    ) -> TensorInfo:
        check_blocks(self.bits, self.depth, weights, scales, zero_points)
        require(indices.dtype in ("int32", "int64"), f"indices cannot be {indices}")
        return TensorInfo((*indices.shape, self.depth))
