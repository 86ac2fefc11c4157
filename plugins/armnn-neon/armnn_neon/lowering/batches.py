"""Takes a batch through its largest layers a few images at a time, to stay in the cache."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from armnn_core import Tensor
from armnn_core.backend import Layer, Subgraph
from armnn_core.layers import Elementwise
from armnn_neon.lowering.context import Context
from armnn_neon.native.memory import Buffer, Storage

Group = Sequence[Layer]

_CACHE_BYTES_PER_THREAD = 384 * 1024
_IMAGEWISE = {"Convolution2d", "DepthwiseConvolution", "Pooling2d", "ResizeBilinear"}


def stretches(groups: Sequence[Group], threads: int) -> Iterator[tuple[list[Group], int]]:
    """Consecutive groups, and into how many equal parts their batch is cut."""
    room = threads * _CACHE_BYTES_PER_THREAD
    for batch, members in itertools.groupby(groups, lambda group: _batch_to_cut(group, room)):
        stretch = list(members)
        if batch == 1 or len(stretch) == 1:
            yield stretch, 1
        else:
            fitting = max(1, room * batch // max(map(_largest_tensor, stretch)))
            yield stretch, batch // max(n for n in range(1, fitting + 1) if batch % n == 0)


def lower_in_parts(
    context: Context,
    groups: Sequence[Group],
    parts: int,
    lower_group: Callable[[Context, Group], None],
) -> None:
    """Add the steps of `groups` for one part of the batch, and repeat them for the others."""

    @cache
    def part_of(x: Tensor) -> Tensor:
        if x.data is not None:
            return x
        return Tensor(x.name, x.info.with_shape((x.shape[0] // parts, *x.shape[1:])))

    layers = {
        layer: replace(
            layer, inputs=tuple(map(part_of, layer.inputs)), outputs=(part_of(layer.output),)
        )
        for group in groups
        for layer in group
    }
    whole = context.subgraph
    read = dict.fromkeys(x for layer in layers for x in layer.inputs if x.data is None)
    inputs = [x for x in read if whole.producer(x) not in layers]
    outputs = [
        x
        for x in (layer.output for layer in layers)
        if whole.is_output(x) or any(user not in layers for user in whole.users(x))
    ]
    part = Subgraph(tuple(layers.values()), (), tuple(map(part_of, outputs)))
    inner = Context(part, context.plan, context.options)
    windows = [Storage(x.info.nbytes // parts, host=context.buffer(x)) for x in (*inputs, *outputs)]
    for x, window in zip((*inputs, *outputs), windows):
        inner.alias(part_of(x), Buffer(window, x.dtype))
    batch = groups[0][0].output.shape[0]
    with context.plan.repeated(
        batch, batch // parts, {x: x.nbytes * parts // batch for x in windows}
    ):
        for group in groups:
            context.plan.label = tuple(group)
            lower_group(inner, [layers[layer] for layer in group])


def _largest_tensor(group: Group) -> int:
    return max(x.info.nbytes for x in (*group[0].inputs, group[-1].output) if x.data is None)


def _batch_to_cut(group: Group, room: int) -> int:
    """The group's batch, if it can be cut and that saves more reading than it repeats; else 1."""
    if not all(map(_treats_images_alike, group)):
        return 1
    batch, largest = group[0].output.shape[0], _largest_tensor(group)
    weights = sum(x.info.nbytes for x in group[0].inputs if x.data is not None)
    return batch if largest > max(room, batch * weights) else 1


def _treats_images_alike(layer: Layer) -> bool:
    """Whether each image of the output is the same function of that image of each input."""
    shape = layer.output.shape
    if len(shape) != 4 or not layer.output.info.size:
        return False
    if any(x.quantization and x.quantization.axis == 0 for x in (layer.inputs[0], layer.output)):
        return False
    if isinstance(layer.descriptor, Elementwise):
        batches = [x.shape[0] if x.info.rank == 4 else 1 for x in layer.inputs]
        return batches == [shape[0] if x.data is None else 1 for x in layer.inputs]
    return layer.type in _IMAGEWISE and layer.inputs[0].data is None
