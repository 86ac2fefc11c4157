"""Which float products multiply in bfloat16, and their rounded weights."""

import numpy as np

from armnn_core.backend import Array, Layer
from armnn_neon.lowering import matrix_gemm, operands
from armnn_neon.lowering.geometry import Geometry
from armnn_neon.runtime.target import processor
from armnn_neon.simd import Product
from armnn_neon.simd.bfloat16 import BFLOAT16, bfloat16_product

_LEAST_DEPTH = 16  # With less, rounding the input costs what the instruction saves.
_LARGEST = 2.0**128 - 2.0**120
_CACHED_ELEMENTS = 32 * 1024


def has_fast_vectors() -> bool:
    """Intel's vector instruction for bfloat16 takes twice as long as the same sums in float32."""
    return processor().family == "arm" or processor().is_amd


def product_for(layer: Layer, geometry: Geometry, columns: int) -> Product | None:
    """The processor's product of bfloat16, if the layer allows it and would gain by it.

    A segment cannot be padded with zero weights, which would turn an infinity after it into NaN.
    """
    product = bfloat16_product()
    if not product or not layer.descriptor.bfloat16 or layer.inputs[0].dtype != np.float32:
        return None
    length, count = geometry.segments.length, geometry.segments.count
    gains = columns // geometry.groups >= product.columns and length * count >= _LEAST_DEPTH
    gains = gains and (has_fast_vectors() or matrix_gemm.suits(product, geometry, columns))
    return product if gains and length % product.group == 0 else None


def rounded(weights: Array) -> Array | None:
    """The nearest bfloat16, ties to even, if all are finite. A kernel may multiply some by 0."""
    if not operands.magnitude(weights) <= _LARGEST:
        return None
    bits, result = weights.view(np.uint32), np.empty_like(weights, BFLOAT16)
    pairs = np.nditer(
        [bits, result],
        ["external_loop", "buffered"],
        [["readonly"], ["writeonly"]],
        buffersize=_CACHED_ELEMENTS,
    )
    with pairs:
        for source, target in pairs:
            target[...] = (source + (source >> 16 & 1) + 0x7FFF) >> 16
    return result
