"""Moves between space and batch, as a reshape and a permute."""

from ... import layers
from ...graph.builder import Builder
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor


def space_to_batch(builder: Builder, layer: Layer) -> Tensor:
    x, blocks, output = layer.inputs[0], layer.descriptor.block_shape, layer.output
    count = len(blocks)
    rest = ((0, 0),) * (x.info.rank - 1 - count)
    x = builder.add(layers.Pad(((0, 0), *layer.descriptor.padding, *rest)), x)
    split = [size for pair in zip(output.shape[1:], blocks) for size in pair]
    x = builder.add(layers.Reshape((x.shape[0], *split, -1)), x)
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1)
    return builder.add(layers.Reshape(output.shape), builder.add(layers.Permute(order), x))


def batch_to_space(builder: Builder, layer: Layer) -> Tensor:
    x, blocks, output = layer.inputs[0], layer.descriptor.block_shape, layer.output
    count = len(blocks)
    sizes, rest = x.shape[1 : 1 + count], x.shape[1 + count :]
    x = builder.add(layers.Reshape((*blocks, output.shape[0], *sizes, -1)), x)
    interleaved = [axis for block in range(count) for axis in (count + 1 + block, block)]
    x = builder.add(layers.Permute((count, *interleaved, 2 * count + 1)), x)
    joined = [size * block for size, block in zip(sizes, blocks)]
    x = builder.add(layers.Reshape((output.shape[0], *joined, *rest)), x)
    begin = (0, *(before for before, _ in layer.descriptor.crops), *(0,) * len(rest))
    return builder.add(layers.StridedSlice(begin, output.shape, (1,) * len(begin)), x)
