"""Rotary position embedding."""

from armnn_core import layers
from armnn_core.parsing import Value, concatenate, stack


def rotated(x: Value, cos: Value, sin: Value, *, interleaved: bool) -> Value:
    """`cos` and `sin` have the rank of x, and one value for each pair."""

    def doubled(table: Value) -> Value:
        pair = [table.cast(x.dtype)] * 2
        return stack(pair, -1).flatten(x.rank - 1) if interleaved else concatenate(pair, -1)

    return x.apply(layers.RotaryEmbedding(interleaved=interleaved), doubled(cos), doubled(sin))
