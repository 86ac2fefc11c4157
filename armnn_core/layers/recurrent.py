"""Recurrent layers over whole sequences, [batch, time, features]. State goes in and comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..graph.tensor import Shape, TensorInfo
from .descriptor import (
    Descriptor,
    require,
    require_choice,
    require_rank,
    require_real,
    require_same_type,
    require_shape,
)

T = TypeVar("T")


def _check_operands(x: TensorInfo, operands: dict[str, tuple[TensorInfo, Shape]]) -> None:
    require(x.shape[1] * x.shape[2] > 0, f"the sequence {x} is empty")
    for name, (info, shape) in operands.items():
        require_real(x, info)
        require_shape(name, info, shape)
        require(info.shape[-1] > 0, f"the {name} must not be empty")
        if x.quantization is None:
            require_same_type(x, info)


@dataclass(frozen=True, kw_only=True)
class Lstm(Descriptor):
    """Long short-term memory with U cells and P outputs (P = U without a projection).

    The inputs are x [B, T, I], hidden [B, P], cell [B, U], input weights [G * U, I], recurrent
    weights [G * U, P] and bias [G * U]. The G gates are input, forget, cell and output; `cifg`
    drops the input gate, which becomes one minus the forget gate. Then come, where enabled:

    - `peephole`: weights [G - 1, U] from the cell to each gate but the cell's own;
    - `layer_norm`: weights [G, U], which scale each gate before the bias is added, once it has
      been normalized with an epsilon of 1e-8;
    - `projection`: weights [P, U] and bias [P].

    The outputs are the sequence [B, T, P], the last hidden state and the last cell state. A clip
    of 0 is off. Quantized operands are dequantized, and state is quantized after every step.
    """

    per_axis_inputs = tuple(range(3, 10))

    cifg: bool = False
    peephole: bool = False
    layer_norm: bool = False
    projection: bool = False
    activation: str = "tanh"
    cell_clip: float = 0.0
    projection_clip: float = 0.0
    reverse: bool = False

    def options(self, operands: Sequence[T]) -> dict[str, T]:
        """The inputs after the bias, by name."""
        names = (
            ["peephole"] * self.peephole
            + ["layer_norm"] * self.layer_norm
            + ["projection", "projection_bias"] * self.projection
        )
        require(len(names) == len(operands), f"it takes {6 + len(names)} inputs")
        return dict(zip(names, operands))

    def infer(
        self,
        x: TensorInfo,
        hidden: TensorInfo,
        cell: TensorInfo,
        input_weights: TensorInfo,
        recurrent_weights: TensorInfo,
        bias: TensorInfo,
        *options: TensorInfo,
    ) -> tuple[TensorInfo, ...]:
        require_choice(
            "activation", self.activation, ("tanh", "sigmoid", "relu", "relu6", "identity")
        )
        require_rank("input", x, 3)
        require_rank("hidden state", hidden, 2)
        require_rank("cell state", cell, 2)
        batch, steps, features = x.shape
        gates, cells = 4 - self.cifg, cell.shape[1]
        outputs = hidden.shape[1] if self.projection else cells
        shapes = {
            "peephole": (gates - 1, cells),
            "layer_norm": (gates, cells),
            "projection": (outputs, cells),
            "projection_bias": (outputs,),
        }
        _check_operands(
            x,
            {
                "hidden state": (hidden, (batch, outputs)),
                "cell state": (cell, (batch, cells)),
                "input weights": (input_weights, (gates * cells, features)),
                "recurrent weights": (recurrent_weights, (gates * cells, outputs)),
                "bias": (bias, (gates * cells,)),
                **{name: (info, shapes[name]) for name, info in self.options(options).items()},
            },
        )
        return hidden.with_shape((batch, steps, outputs)), hidden, cell


@dataclass(frozen=True, kw_only=True)
class Gru(Descriptor):
    """A gated recurrent unit with U cells, in floats.

    The inputs are x [B, T, I], hidden [B, U], input weights [3 * U, I], recurrent weights
    [3 * U, U], input bias [3 * U] and recurrent bias [3 * U]; the gates are update, reset and new.
    With `linear_before_reset`, the reset gate scales the recurrent product instead of the state.
    The outputs are the sequence [B, T, U] and the last hidden state.
    """

    linear_before_reset: bool = False
    reverse: bool = False

    def infer(
        self,
        x: TensorInfo,
        hidden: TensorInfo,
        input_weights: TensorInfo,
        recurrent_weights: TensorInfo,
        input_bias: TensorInfo,
        recurrent_bias: TensorInfo,
    ) -> tuple[TensorInfo, ...]:
        require(x.dtype.kind == "f", f"it takes floats, not {x}")
        require_rank("input", x, 3)
        require_rank("hidden state", hidden, 2)
        (batch, steps, features), cells = x.shape, hidden.shape[1]
        _check_operands(
            x,
            {
                "hidden state": (hidden, (batch, cells)),
                "input weights": (input_weights, (3 * cells, features)),
                "recurrent weights": (recurrent_weights, (3 * cells, cells)),
                "input bias": (input_bias, (3 * cells,)),
                "recurrent bias": (recurrent_bias, (3 * cells,)),
            },
        )
        return hidden.with_shape((batch, steps, cells)), hidden
