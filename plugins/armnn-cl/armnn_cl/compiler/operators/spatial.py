"""The rules for Pooling2d and ResizeBilinear."""

from collections.abc import Mapping

from armnn_core.backend import Layer, sizes

from ...runtime.size_functions import resize_step_bits
from ..builder import PlanBuilder
from ..launch import Divisor, Launch, Value, always
from . import reductions
from .folds import Fold
from .lines import Lines
from .operands import lanes, quantization_values, wide_quantization


def pooling_refusal(layer: Layer) -> str | None:
    if layer.descriptor.function == "l2":
        return "GpuAcc has no kernel for L2 pooling"
    return wide_quantization(layer)


def pooling(plan: PlanBuilder, layer: Layer) -> None:
    x, pool = layer.inputs[0], layer.descriptor
    batch, height, width, channels = x.shape
    fold = Fold.of("max" if pool.function == "max" else "sum", x, layer.output)
    if cells := _cells_of_sole_window(layer):
        averaged = sizes.maximum(cells[0] * cells[1], 1)
        reductions.add(plan, fold, Lines(batch, height * width, channels), averaged)
        return
    values: dict[str, Value] = {}
    for axis, name in enumerate("yx"):
        values |= {
            f"taps_{name}": pool.size[axis],
            f"stride_{name}": pool.strides[axis],
            f"dilation_{name}": pool.dilations[axis],
            f"pad_{name}": pool.padding[axis][0],
            f"counted_before_{name}": pool.counted_padding[axis][0],
            f"counted_after_{name}": pool.counted_padding[axis][1],
        }
    plan.add(fold.around(_per_pixel(plan, layer, ("pool",), values)))


def resize_bilinear(plan: PlanBuilder, layer: Layer) -> None:
    x, resize = layer.inputs[0], layer.descriptor
    values = quantization_values(input=x, output=layer.output)
    values["centre"] = 0.5 if resize.half_pixel_centers else 0.0
    for name, source, target in zip("yx", x.shape[1:3], resize.size):
        values[f"step_bits_{name}"] = sizes.computed(
            resize_step_bits, source, target, resize.align_corners
        )
    plan.add(_per_pixel(plan, layer, ("primitives", "elements", "resize"), values))


def _cells_of_sole_window(layer: Layer) -> list[int] | None:
    """If one window covers the whole image, how many of its cells count along each axis."""
    pool, cells = layer.descriptor, []
    for axis, size in enumerate(layer.inputs[0].shape[1:3]):
        end = pool.size[axis] - pool.padding[axis][0]
        if (
            layer.output.shape[1 + axis] != 1
            or pool.dilations[axis] != 1
            or not always(end >= size)
        ):
            return None
        before, after = pool.counted_padding[axis]
        cells.append(before + sizes.minimum(end, size + after))
    return cells


def _per_pixel(
    plan: PlanBuilder,
    layer: Layer,
    files: tuple[str, ...],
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
        reads={"input": plan.buffer(x)},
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
