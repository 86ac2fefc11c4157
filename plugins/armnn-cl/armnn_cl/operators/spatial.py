"""The rules for Pooling2d and ResizeBilinear."""

from collections.abc import Mapping

import numpy as np

from armnn_core.backend import Array, Layer

from ..launch import Divisor, Launch, Value
from ..plan import Plan
from . import reductions
from .folds import Fold
from .lines import Lines
from .operands import lanes, quantization_values, wide_quantization


def pooling_refusal(layer: Layer) -> str | None:
    if layer.descriptor.function == "l2":
        return "GpuAcc has no kernel for L2 pooling"
    return wide_quantization(layer)


def pooling(plan: Plan, layer: Layer) -> None:
    x, pool = layer.inputs[0], layer.descriptor
    batch, height, width, channels = x.shape
    fold = Fold("max" if pool.function == "max" else "sum", x, layer.output)
    factors = fold.factors(layer, pool.divisors(x.info))
    rows, columns = _spans(layer, 0), _spans(layer, 1)
    if rows.tolist() == [[0, height]] and columns.tolist() == [[0, width]]:
        reductions.add(plan, fold, Lines(batch, height * width, channels), factors)
        return
    tables = {"row_spans": rows, "column_spans": columns, "factors": factors}
    dilations = dict(zip(("row_dilation", "column_dilation"), pool.dilations))
    plan.add(fold.around(_per_pixel(plan, layer, ("pool",), tables, dilations)))


def resize_bilinear(plan: Plan, layer: Layer) -> None:
    x, tables = layer.inputs[0], {}
    for axis, name in (1, "row"), (2, "column"):
        low, high, weights = layer.descriptor.taps(x.info, axis)
        tables[f"{name}_taps"] = np.stack([low, high], axis=-1).astype(np.int32)
        tables[f"{name}_weights"] = weights
    values = quantization_values(input=x, output=layer.output)
    plan.add(_per_pixel(plan, layer, ("primitives", "elements", "resize"), tables, values))


def _spans(layer: Layer, axis: int) -> Array:
    """For each window along a spatial axis: its first cell in the image, and how many there are."""
    pool, size = layer.descriptor, layer.inputs[0].shape[1 + axis]
    starts = np.arange(layer.output.shape[1 + axis], dtype=np.int64) * pool.strides[axis]
    starts -= pool.padding[axis][0]
    dilation = pool.dilations[axis]
    first, stop = (
        np.clip(-((starts - edge) // dilation), 0, pool.size[axis]) for edge in (0, size)
    )
    cells = np.where(stop > first, starts + first * dilation, 0)
    return np.stack([cells, stop - first], axis=-1).astype(np.int32)


def _per_pixel(
    plan: Plan,
    layer: Layer,
    files: tuple[str, ...],
    tables: Mapping[str, Array],
    values: Mapping[str, Value],
) -> Launch:
    """The kernel of the last of ``files``, with a work item for a few channels of each pixel."""
    x, output = layer.inputs[0], layer.output
    _, out_height, out_width, channels = output.shape
    width = lanes(plan.traits, channels)
    return Launch(
        kernel=files[-1],
        files=files,
        size=(output.info.size // width,),
        reads={"input": plan.buffer(x), **{name: plan.constant(t) for name, t in tables.items()}},
        writes={"output": plan.buffer(output)},
        values={
            "count": output.info.size,
            "channels": Divisor(channels),
            "out_width": Divisor(out_width),
            "out_height": Divisor(out_height),
            "height": x.shape[1],
            "width": x.shape[2],
            **values,
        },
        defines={"LANES": width},
    )
