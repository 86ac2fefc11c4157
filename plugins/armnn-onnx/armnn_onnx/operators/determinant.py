"""Det, by Gaussian elimination with partial pivoting."""

import numpy as np

from armnn_core import layers
from armnn_core.backend import sizes
from armnn_core.compiler.parsing import Value

from ..call import Call, Rule
from ..containers import Item, tensors_of
from ..nesting import repeat
from .widening import in_float32


@in_float32
def determinant(call: Call, x: Value) -> Value:
    call.require_rank(x, 2)
    size = x.shape[-1]
    call.require(sizes.equal(x.shape[-2], size), f"its matrices {x.shape[-2:]} are not square")
    first, rows = x.flatten(0, -2), call.positions(size, 1, 3)

    def eliminate(column: Value, carried: list[Item]) -> tuple[None, list[Value], list[Value]]:
        """Swap the row with the largest pivot into place, and clear the column below it."""
        matrices, product = tensors_of(call, carried, "its matrices")
        at = column.reshape(1)
        candidates = (rows >= column).select(abs(matrices.take(at, 2)), -1)
        best = candidates.apply(layers.ArgMinMax("max", axis=1), dtype=np.int64)
        pivot_row = matrices.apply(layers.Gather(axis=1, batch_dims=1), best)
        pivot, best = pivot_row.take(at, 2), best.unsqueeze(2)
        matrices = rows.equals(best).select(matrices.take(at, 1), matrices)
        factors = ((rows > column) & pivot.differs(0)).select(matrices.take(at, 2) / pivot, 0)
        signed = best.equals(column).select(pivot, -pivot)
        return None, [matrices - factors * pivot_row, product * signed], []

    ones = call.full((first.shape[0], 1, 1), 1, x.dtype)
    last = repeat(call, call.numbers(size), [first, ones], eliminate)[0] if size != 0 else [ones]
    return tensors_of(call, last, "its results")[-1].reshape(*x.shape[:-2])


RULES: dict[str, Rule] = {"Det": determinant}
