"""Takes a batch through its largest layers a few images at a time, to stay in the cache."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from armnn_core import Tensor
from armnn_core.backend import Layer, Subgraph, sizes
from armnn_core.layers import Elementwise
from armnn_neon.kernels.buffers import Buffer, Storage
from armnn_neon.lowering.context import Context
from armnn_neon.runtime.formulas.tasks import batch_part

Group = Sequence[Layer]

_CACHE_BYTES_PER_THREAD = 384 * 1024
_IMAGEWISE = {"Convolution2d", "DepthwiseConvolution", "Pooling2d", "ResizeBilinear"}


def stretches(groups: Sequence[Group], threads: int) -> Iterator[tuple[list[Group], int | None]]:
    """Consecutive groups, and how many images they take at a time, unless that is all."""
    room = threads * _CACHE_BYTES_PER_THREAD
    for batch, members in itertools.groupby(groups, lambda group: _batch_to_cut(group, room)):
        stretch = list(members)
        if batch == 1 or len(stretch) == 1:
            yield stretch, None
            continue
        fitting = sizes.maximum(1, room // sizes.maximum(*map(_largest_image, stretch)))
        part = 1 if fitting == 1 else sizes.computed(batch_part, batch, fitting)
        yield stretch, None if part == batch else part


def lower_in_parts(
    context: Context,
    groups: Sequence[Group],
    images: int,
    lower_group: Callable[[Context, Group], None],
) -> None:
    """Add the steps of `groups` for a part of so many images, and repeat them for the others."""

    @cache
    def part_of(x: Tensor) -> Tensor:
        return x if x.is_constant else Tensor(x.name, x.info.with_shape((images, *x.shape[1:])))

    layers = {
        layer: replace(
            layer, inputs=tuple(map(part_of, layer.inputs)), outputs=(part_of(layer.output),)
        )
        for group in groups
        for layer in group
    }
    whole = context.subgraph
    read = dict.fromkeys(x for layer in layers for x in layer.inputs if not x.is_constant)
    inputs = [x for x in read if whole.producer(x) not in layers]
    outputs = [
        x
        for x in (layer.output for layer in layers)
        if whole.is_output(x) or any(user not in layers for user in whole.users(x))
    ]
    part = Subgraph(tuple(layers.values()), (), tuple(map(part_of, outputs)))
    inner = Context(part, context.plan, context.options)
    windows = {}
    for x in *inputs, *outputs:
        window = Storage(part_of(x).info.nbytes, host=context.buffer(x))
        windows[window] = _image_bytes(x)
        inner.alias(part_of(x), Buffer(window, x.dtype))
    with context.plan.repeated(groups[0][0].output.shape[0], images, windows):
        for group in groups:
            context.plan.label = tuple(group)
            lower_group(inner, [layers[layer] for layer in group])


def _image_bytes(x: Tensor) -> int:
    return math.prod(x.shape[1:]) * x.dtype.itemsize


def _largest_image(group: Group) -> int:
    tensors = (*group[0].inputs, group[-1].output)
    return sizes.maximum(*(_image_bytes(x) for x in tensors if not x.is_constant))


def _batch_to_cut(group: Group, room: int) -> int:
    """The group's batch, if it can be cut and that saves more reading than it repeats; else 1."""
    if not all(map(_treats_images_alike, group)):
        return 1
    batch, image = group[0].output.shape[0], sizes.typical(_largest_image(group))
    weights = sum(x.info.nbytes for x in group[0].inputs if x.is_constant)
    return batch if image > weights and (sizes.is_open(batch) or batch * image > room) else 1


def _treats_images_alike(layer: Layer) -> bool:
    """Whether each image of the output is the same function of that image of each input."""
    shape = layer.output.shape
    if len(shape) != 4 or layer.output.info.size == 0:
        return False
    if any(x.quantization and x.quantization.axis == 0 for x in (layer.inputs[0], layer.output)):
        return False
    if isinstance(layer.descriptor, Elementwise):
        batches = [x.shape[0] if x.info.rank == 4 else 1 for x in layer.inputs]
        return batches == [1 if x.is_constant else shape[0] for x in layer.inputs]
    variable = [not x.is_constant for x in layer.inputs]
    return layer.type in _IMAGEWISE and variable[0] and not any(variable[1:])
