"""The product of a mixture of experts."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..graph.tensor import TensorInfo
from .blocks import check_blocks
from .descriptor import Composite, require, require_rank, require_shape


@dataclass(frozen=True)
class ExpertFullyConnected(Composite):
    """float32 x [T, K], int64 choices [T] and the weights of E experts give float32 [T, N].

    Row t is multiplied by the weights of expert `choices[t]`, which is an index as for Gather. The
    weights are float16 or float32 [E, N, K]. With `bits`, they are uint8 [E, N, blocks, bytes], and
    float32 scales and uint8 zero points [E, N, blocks] follow, as for BlockFullyConnected.
    """

    bits: int | None = None

    def api_version(self, tensors: Sequence[TensorInfo]) -> tuple[int, int]:
        return (1, 2)

    def infer(
        self, x: TensorInfo, choices: TensorInfo, weights: TensorInfo, *blocks: TensorInfo
    ) -> TensorInfo:
        require(x.dtype == "float32", f"it cannot multiply {x}")
        require_rank("input", x, 2)
        require(choices.dtype == "int64", f"the choices must be int64, not {choices}")
        require_shape("choices", choices, x.shape[:1])
        require_rank("weights", weights, 3 if self.bits is None else 4)
        require(
            len(blocks) == (0 if self.bits is None else 2), "bits go with scales and zero points"
        )
        require(int(weights.size), f"its weights {weights} are empty")
        if self.bits is None:
            require(weights.dtype in ("float16", "float32"), f"its weights cannot be {weights}")
            require_shape("weights", weights, (*weights.shape[:2], x.shape[1]))
        else:
            require(
                weights.dtype == "uint8" and blocks[0].dtype == "float32",
                "it takes uint8 weights and float32 scales",
            )
            require_shape("scales", blocks[0], weights.shape[:3])
            require_shape("zero points", blocks[1], weights.shape[:3])
            one_expert = (part.with_shape(part.shape[1:]) for part in (weights, *blocks))
            check_blocks(self.bits, int(x.shape[1]), *one_expert)
        return TensorInfo((x.shape[0], weights.shape[1]))
