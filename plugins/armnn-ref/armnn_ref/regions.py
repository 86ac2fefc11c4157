"""RoiAlign."""

import itertools

import numpy as np

from armnn_core import InvalidArgumentException
from armnn_core.backend import Array, Layer


def _taps(layer: Layer, axis: int, first: Array, last: Array) -> list[tuple[Array, Array]]:
    """Along one axis, the two pixels of each sample with their weights, all [cells, samples]."""
    descriptor, pixels = layer.descriptor, layer.inputs[0].shape[1 + axis]
    cells, extent = descriptor.size[axis], last - first
    step = (extent if descriptor.half_pixel else np.maximum(extent, 1)) / cells
    count = descriptor.samples or np.ceil(step)
    if not (np.isfinite(step) and count <= descriptor.MAX_SAMPLES):
        raise InvalidArgumentException(f"{layer} has a region from {first} to {last}")
    cell, sample = np.indices((cells, max(int(count), 0)), step.dtype, sparse=True)
    places = first + cell * step + (sample + 0.5) * step / count
    inside = (places >= -1) & (places <= pixels)
    places = np.clip(places, 0, pixels - 1)
    low, weight = places.astype(np.intp), places - np.floor(places)
    return [(low, (1 - weight) * inside), (np.minimum(low + 1, pixels - 1), weight * inside)]


def roi_align(layer: Layer, x: Array, regions: Array, images: Array) -> Array:
    descriptor, wide = layer.descriptor, np.promote_types(x.dtype, np.float32)
    if images.min() < 0 or images.max() >= len(x):
        raise InvalidArgumentException(f"{layer} has an index out of range for {len(x)} images")
    regions = regions.astype(wide) * descriptor.scale - (0.5 if descriptor.half_pixel else 0)
    result = np.zeros(layer.output.shape, x.dtype)
    for output, image, (left, top, right, bottom) in zip(result, images, regions):
        corners = itertools.product(_taps(layer, 0, top, bottom), _taps(layer, 1, left, right))
        terms = [
            x[image, rows[..., None, None], columns] * np.multiply.outer(down, across)[..., None]
            for (rows, down), (columns, across) in corners
        ]
        if terms[0].size:
            is_max = descriptor.function == "max"
            output[...] = np.max(terms, (0, 2, 4)) if is_max else np.mean(sum(terms), (1, 3))
    return result


FUNCTIONS = {"RoiAlign": roi_align}
