"""LSTM and GRU, as whole modules and as single cells."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from armnn_core import layers
from armnn_core.compiler.parsing import Value, concatenate, stack

from ..call import Call, Rule
from .activations import dropout as check_dropout

Layer: TypeAlias = Callable[
    [Call, Value, Sequence[Value], Sequence[Value | None], bool], list[Value]
]
"""From a sequence, the state, the parameters and the direction to the outputs and the last state.

The parameters are the input weights, the recurrent weights, the two biases, and any projection.
"""


def _lstm(
    call: Call, x: Value, state: Sequence[Value], parameters: Sequence[Value | None], reverse: bool
) -> list[Value]:
    weights, recurrent, first, second, *projection = parameters
    assert weights
    bias = first + second if first and second else call.full(weights.shape[:1], 0, x.dtype)
    projection += [call.full(state[0].shape[1:], 0, x.dtype)] * len(projection)
    descriptor = layers.Lstm(projection=bool(projection), reverse=reverse)
    return x.apply_many(descriptor, *state, weights, recurrent, bias, *projection)


def _gru(
    call: Call, x: Value, state: Sequence[Value], parameters: Sequence[Value | None], reverse: bool
) -> list[Value]:
    def reordered(gates: Value | None) -> Value:
        reset, update, new = (gates or call.full([3 * state[0].shape[1]], 0, x.dtype)).split(3, 0)
        return concatenate([update, reset, new], 0)

    descriptor = layers.Gru(linear_before_reset=True, reverse=reverse)
    return x.apply_many(descriptor, *state, *map(reordered, parameters))


def _module(layer: Layer) -> Rule:
    def rule(
        call: Call,
        x: Value,
        hx: Value | list[Value],
        params: Sequence[Value],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Value]:
        check_dropout(call, x, dropout, train)
        directions, states = 1 + bidirectional, hx if isinstance(hx, list) else [hx]
        count = len(params) // (num_layers * directions)
        y, lasts = x if batch_first else x.permute(1, 0, 2), []
        for first in range(0, num_layers * directions, directions):
            outputs = []
            for index in range(first, first + directions):
                own: list[Value | None] = [*params[index * count : (index + 1) * count]]
                own[2:2] = [] if has_biases else [None, None]
                output, *last = layer(call, y, [s.at(0, index) for s in states], own, index > first)
                outputs.append(output)
                lasts.append(last)
            y = concatenate(outputs, -1)
        return [y if batch_first else y.permute(1, 0, 2), *(stack(x, 0) for x in zip(*lasts))]

    return rule


def _cell(layer: Layer) -> Rule:
    def rule(
        call: Call,
        x: Value,
        hx: Value | list[Value],
        w_ih: Value,
        w_hh: Value,
        b_ih: Value | None = None,
        b_hh: Value | None = None,
    ) -> list[Value]:
        state = hx if isinstance(hx, list) else [hx]
        return layer(call, x.unsqueeze(1), state, [w_ih, w_hh, b_ih, b_hh], False)[1:]

    return rule


RULES: dict[str, Rule] = {
    "gru.input": _module(_gru),
    "gru_cell": _cell(_gru),
    "lstm.input": _module(_lstm),
    "lstm_cell": _cell(_lstm),
}
