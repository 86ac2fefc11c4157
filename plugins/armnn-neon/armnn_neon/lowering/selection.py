"""TopK, NonZero and Unique."""

import math

import numpy as np

from armnn_core import Tensor
from armnn_core.backend import Layer, Rule, sizes, walks
from armnn_neon.kernels import selection
from armnn_neon.kernels.arguments import Listed
from armnn_neon.kernels.buffers import Scratch
from armnn_neon.kernels.sorting import Entries, key_dtype
from armnn_neon.lowering.context import Context
from armnn_neon.simd import instruction_set

# How many candidates at least gather between two sorts.
_LEAST_NEW_CANDIDATES = 8


def entries_for(x: Tensor, count: int) -> Entries:
    """Scratch in which to sort `count` values of a tensor."""
    return Entries(*(Scratch(dtype, count) for dtype in (key_dtype(x.dtype), np.int32) * 2))


def _lower_top_k(context: Context, layer: Layer) -> None:
    x, (values, indices), axis = layer.inputs[0], layer.outputs, layer.descriptor.axis
    (outer, count, inner), k = walks.around(x.shape, axis), values.shape[axis]
    lanes = instruction_set().lanes if inner == 1 else 1
    room = sizes.minimum(k + sizes.maximum(k, _LEAST_NEW_CANDIDATES), count + 1)
    cycles = outer * inner * (4 * count // lanes + 100 * room)
    tasks, band = context.plan.split(outer * inner, cycles)
    context.plan.add(
        selection.top_k,
        tasks,
        cycles,
        source=context.buffer(x),
        values=context.buffer(values),
        indices=context.buffer(indices),
        entries=entries_for(x, room + instruction_set().lanes),
        room=room,
        rows=outer * inner,
        band=band,
        count=count,
        inner=inner,
        k=k,
        largest=np.bool_(layer.descriptor.largest),
    )


def _lower_non_zero(context: Context, layer: Layer) -> None:
    source, target, total = map(context.buffer, (*layer.inputs, *layer.outputs))
    shape = Listed(layer.inputs[0].shape)
    context.plan.add(
        selection.non_zero,
        1,
        0,
        source=source,
        target=target,
        total=total,
        room=layer.output.shape[0],
        coordinates=Scratch(np.int64, len(shape.fields)),
        shape=shape,
    )


def _lower_unique(context: Context, layer: Layer) -> None:
    x = layer.inputs[0]
    context.plan.add(
        selection.unique,
        1,
        0,
        source=context.buffer(x),
        **dict(zip(("firsts", "inverse", "counts", "total"), map(context.buffer, layer.outputs))),
        entries=entries_for(x, x.shape[0]),
        rows=x.shape[0],
        width=math.prod(x.shape[1:]),
        in_order_of_value=np.bool_(layer.descriptor.sorted),
    )


TOP_K = Rule(_lower_top_k)
NON_ZERO = Rule(_lower_non_zero)
UNIQUE = Rule(_lower_unique)
