"""Layers that move values, and those that make constants."""

import itertools

import numpy as np

from armnn_core import LayerValidationException, Tensor, layers

from .. import descriptors
from ..tensors import TensorShape
from ..views import ConcatDescriptor, SplitterDescriptor
from .site import Site


def constant(value: Tensor, site: Site) -> Tensor:
    return value


def fill(d: descriptors.FillDescriptor, site: Site, shape: Tensor) -> Tensor:
    """As in Arm NN, the shape is that of the output slot."""
    value = site.network.constant(
        site.output.quantize(d.m_Value), quantization=site.output.quantization
    )
    return site.add(layers.BroadcastTo(site.output.shape), value)


def rank(site: Site, x: Tensor) -> Tensor:
    return site.network.constant(np.int32(x.info.rank))


def reshape(d: descriptors.ReshapeDescriptor, site: Site, x: Tensor) -> Tensor:
    return site.reshape(x, tuple(d.m_TargetShape))


def permute(d: descriptors.PermuteDescriptor, site: Site, x: Tensor) -> Tensor:
    return site.permute(x, np.argsort(list(d.m_DimMappings)).tolist())


def gather(d: descriptors.GatherDescriptor, site: Site, x: Tensor, indices: Tensor) -> Tensor:
    return site.add(layers.Gather(axis=d.m_Axis), x, indices)


def pad(d: descriptors.PadDescriptor, site: Site, x: Tensor) -> Tensor:
    """For a quantized tensor, the value is a stored one."""
    value = site.constant(np.array(d.m_PadValue).astype(x.dtype), x)
    return site.add(layers.Pad(tuple(d.m_PadList)), x, value)


def slice_(d: descriptors.SliceDescriptor, site: Site, x: Tensor) -> Tensor:
    return site.add(layers.StridedSlice(tuple(d.m_Begin), tuple(d.m_Size), (1,) * x.info.rank), x)


def strided_slice(d: descriptors.StridedSliceDescriptor, site: Site, x: Tensor) -> Tensor:
    if d.m_EllipsisMask or d.m_NewAxisMask:
        raise LayerValidationException("m_EllipsisMask and m_NewAxisMask are not supported")
    if {len(d.m_Begin), len(d.m_End), len(d.m_Stride)} != {x.info.rank} or 0 in d.m_Stride:
        raise LayerValidationException(
            f"it needs a begin, an end and a stride other than 0 for each axis of {x.shape}"
        )
    slices = [descriptors.slice_of(d, axis) for axis in range(x.info.rank)]
    shrunk = [axis for axis in range(x.info.rank) if d.m_ShrinkAxisMask >> axis & 1]
    for axis in shrunk:
        start = d.GetStartForAxis(TensorShape(x.shape), axis)
        slices[axis] = slice(start, start + 1)
    part = site.add(layers.StridedSlice.of(x.shape, *slices), x)
    return site.reshape(part, [size for axis, size in enumerate(part.shape) if axis not in shrunk])


def splitter(d: SplitterDescriptor, site: Site, x: Tensor) -> tuple[Tensor, ...]:
    return tuple(
        slice_(descriptors.SliceDescriptor(d.GetViewOrigin(view), d.GetViewSizes(view)), site, x)
        for view in range(d.GetNumViews())
    )


def concat(d: ConcatDescriptor, site: Site, *parts: Tensor) -> Tensor:
    """The origins say along which axis the parts join, and in which order."""
    origins = np.array([d.GetViewOrigin(view) for view in range(len(parts))])
    axes, order = np.flatnonzero(origins.any(axis=0)), np.argsort(origins.sum(axis=1))
    axis = int(axes[0]) if axes.size else 0
    ordered = [site.convert(parts[view], site.declared[0]) for view in order]
    whole = site.add(layers.Merger(axis=axis), *ordered)
    starts = itertools.accumulate((x.shape[axis] for x in ordered[:-1]), initial=0)
    if axes.size > 1 or origins[order, axis].tolist() != list(starts):
        raise LayerValidationException(
            f"the views at {origins.tolist()} do not follow each other along one axis"
        )
    return whole


def stack(d: descriptors.StackDescriptor, site: Site, *parts: Tensor) -> Tensor:
    slabs = (site.reshape(x, (*x.shape[: d.m_Axis], 1, *x.shape[d.m_Axis :])) for x in parts)
    converted = [site.convert(slab, site.declared[0]) for slab in slabs]
    return site.add(layers.Merger(axis=d.m_Axis), *converted)


def space_to_batch(d: descriptors.SpaceToBatchNdDescriptor, site: Site, x: Tensor) -> Tensor:
    layer = layers.SpaceToBatchNd(tuple(d.m_BlockShape), tuple(d.m_PadList))
    return site.in_layout(site.add(layer, site.channels_last(x, d.m_DataLayout)), d.m_DataLayout)


def batch_to_space(d: descriptors.BatchToSpaceNdDescriptor, site: Site, x: Tensor) -> Tensor:
    layer = layers.BatchToSpaceNd(tuple(d.m_BlockShape), tuple(d.m_Crops))
    return site.in_layout(site.add(layer, site.channels_last(x, d.m_DataLayout)), d.m_DataLayout)


def space_to_depth(d: descriptors.SpaceToDepthDescriptor, site: Site, x: Tensor) -> Tensor:
    image, block = site.channels_last(x, d.m_DataLayout), _block_size(d)
    batch, height, width, _ = image.shape
    rows, columns = height // block, width // block
    if (rows * block, columns * block) != (height, width):
        raise LayerValidationException(f"blocks of {block} do not divide {height} by {width}")
    blocks = site.permute(site.reshape(image, (batch * rows, block, columns, -1)), (0, 2, 1, 3))
    return site.in_layout(site.reshape(blocks, (batch, rows, columns, -1)), d.m_DataLayout)


def depth_to_space(d: descriptors.DepthToSpaceDescriptor, site: Site, x: Tensor) -> Tensor:
    image, block = site.channels_last(x, d.m_DataLayout), _block_size(d)
    batch, rows, columns, _ = image.shape
    blocks = site.permute(site.reshape(image, (batch * rows, columns, block, -1)), (0, 2, 1, 3))
    result = site.reshape(blocks, (batch, rows * block, columns * block, -1))
    return site.in_layout(result, d.m_DataLayout)


def _block_size(d: descriptors.DepthToSpaceDescriptor) -> int:
    if d.m_BlockSize < 1:
        raise LayerValidationException(f"m_BlockSize is {d.m_BlockSize}")
    return d.m_BlockSize
