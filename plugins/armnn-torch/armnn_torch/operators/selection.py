"""Operators that order, search or find values. Some give sizes that depend on data."""

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import Value

from ..call import Call, Operand, Rule
from .arithmetic import common_dtype


def _counted(
    call: Call,
    descriptor: layers.NonZero | layers.Unique | layers.NonMaxSuppression,
    *inputs: Value,
) -> list[Value]:
    tensors = [x.tensor for x in inputs]
    outputs = call.network.add_counted(descriptor, *tensors, name=call.node.name)
    return list(map(call.emitter.wrap, outputs))


def nonzero(call: Call, x: Value) -> Value:
    return _counted(call, layers.NonZero(), x)[0]


def nonzero_columns(call: Call, x: Value) -> list[Value]:
    coordinates = nonzero(call, x if x.rank else x.reshape(1))
    return [coordinates.at(1, axis) for axis in range(coordinates.shape[1])]


def unique(
    call: Call,
    x: Value,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> list[Value | None]:
    del sorted  # On a CPU, PyTorch sorts in any case.
    firsts, inverse, counts = _counted(call, layers.Unique(sorted=True), x.flatten())
    inverse = inverse.reshape(*x.shape)
    return [
        x.flatten().take(firsts, 0),
        inverse if return_inverse else None,
        counts if return_counts else None,
    ]


def orderable(x: Value) -> Value:
    return x.cast(np.int32) if x.dtype == bool else x


def top_k(
    x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    del sorted  # Without it, any order will do.
    return orderable(x).apply_many(layers.TopK(k, axis=dim, largest=largest))


def sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Value]:
    del stable  # The layer always is.
    return top_k(x, x.shape[call.axis(dim, x.rank)], dim, descending)


def search_sorted(
    call: Call, sorted_sequence: Value, x: Operand, right: bool = False, side: str | None = None
) -> Value:
    """A binary search of all values at once. A NaN comes after every number."""
    dtype, size = common_dtype(sorted_sequence, x), sorted_sequence.shape[-1]
    sequence, values = sorted_sequence.cast(dtype), call.operand(x, dtype)
    found, step = call.full(values.shape, 0, np.int64), 1
    while 2 * step <= size:  # An open size has one program for each power of two.
        step *= 2
    while step and size > 0:
        trial = (found + step).minimum(call.numbers(size))
        if sequence.rank == 1:
            last = sequence.take(trial - 1, 0)
        else:
            last = sequence.apply(layers.GatherElements(axis=-1), trial - 1)
        too_far = last > values if right or side == "right" else last >= values
        found, step = too_far.select(found, trial), step // 2
    return found


def is_in(
    call: Call,
    elements: Operand,
    test_elements: Operand,
    assume_unique: bool = False,
    invert: bool = False,
) -> Value:
    del assume_unique
    dtype = common_dtype(elements, test_elements)
    a, b = call.operand(elements, dtype), call.operand(test_elements, dtype)
    found = a.unsqueeze(-1).equals(b.flatten()).reduce("max", [a.rank], keep_dims=False)
    return found.apply(layers.Not()) if invert else found


def suppress(call: Call, dets: Value, scores: Value, iou_threshold: float) -> Value:
    boxes, ranks = (
        dets.cast(np.float32).unsqueeze(0),
        scores.cast(np.float32).reshape(1, 1, scores.size),
    )
    descriptor = layers.NonMaxSuppression(dets.shape[0])
    return _counted(call, descriptor, boxes, ranks, boxes.like(iou_threshold))[0].at(1, 2)


def roi_align(
    x: Value,
    rois: Value,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    descriptor = layers.RoiAlign(
        (pooled_height, pooled_width),
        scale=float(spatial_scale),
        samples=max(sampling_ratio, 0),
        half_pixel=aligned,
    )
    regions, images = rois.window(1, 1, 4), rois.at(1, 0).cast(np.int64)
    return x.move_axis(1, -1).apply(descriptor, regions, images).move_axis(-1, 1)


RULES: dict[str, Rule] = {
    "_unique2": unique,
    "argsort": lambda call, x, dim=-1, descending=False, stable=None: sort(
        call, x, dim, descending, stable
    )[1],
    "argwhere nonzero": nonzero,
    "bucketize": lambda call, x, boundaries, right=False: search_sorted(call, boundaries, x, right),
    "isin.Tensor_Scalar": lambda call, elements, test_element, assume_unique=False, invert=False: (
        is_in(call, elements, test_element, assume_unique, invert)
    ),
    "isin.Tensor_Tensor": is_in,
    "nonzero_numpy": nonzero_columns,
    "searchsorted": search_sorted,
    "sort": sort,
    "topk": top_k,
    "torchvision.nms": suppress,
    "torchvision.roi_align": roi_align,
    "where.default": lambda call, condition: nonzero_columns(call, condition),
}
