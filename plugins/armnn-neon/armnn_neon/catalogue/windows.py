"""Kernels over images: depthwise and Winograd convolutions, pooling, resizing and detection."""

import numpy as np

from armnn_neon.catalogue.rows import COMPARED
from armnn_neon.catalogue.samples import (
    BANDS,
    BYTES,
    CHECK,
    FLAG,
    INDICES,
    Variants,
    buffer,
    buffers,
    ending,
    interpreted,
    plain,
    record,
    scratch,
    streams,
    summed_streams,
    variant,
)
from armnn_neon.kernels import regions, spatial, suppression, winograd
from armnn_neon.kernels.bands import Slide
from armnn_neon.kernels.depthwise import (
    TAIL_PIXELS,
    AnyStrip,
    Bias,
    depthwise,
    general_windows,
    strips_for_any_width,
)
from armnn_neon.kernels.depthwise_dot import GENERAL_PIXELS, AnyWindow, Strides, depthwise_dot
from armnn_neon.kernels.gemm import Lookahead
from armnn_neon.kernels.grid import ladder
from armnn_neon.kernels.programs import Code, Stream
from armnn_neon.kernels.reduction import partial_vectors
from armnn_neon.kernels.tiles import general_tile, shapes
from armnn_neon.runtime.records import BLEND, WINDOW
from armnn_neon.simd import FLOAT16_PRODUCT, FLOAT_PRODUCT, instruction_set, integer_product
from armnn_neon.simd.conversions import multiplies_float16

_SLIDES = {"bands": BANDS, "down": record(Slide), "across": record(Slide)}


def _widths() -> list[int]:
    return [lanes for lanes in (16, 8, 4) if lanes <= instruction_set().lanes]


def _depthwise() -> Variants:
    for dtype in map(np.dtype, ("f4", "u1", "i1", "i2", *["f2"] * multiplies_float16())):
        is_float = dtype.kind == "f"
        for sums in (dtype,) if is_float else ("f4", "i4"):
            given = {
                **_SLIDES,
                **buffers("source", "padding", dtype=dtype),
                "weights": buffer(sums),
                "bias": Bias(buffer(sums), None if is_float else buffer(sums)),
                "epilogue": ending(dtype, width=None),
            }
            for lanes in [FLOAT16_PRODUCT.lanes] if dtype == np.float16 else [*_widths(), 1]:
                yield variant(depthwise, **given, strip=None, tail=AnyStrip(TAIL_PIXELS, lanes))
            for window in general_windows(dtype) if sums != "i4" else ():
                strip, tail = strips_for_any_width(*window)
                yield variant(depthwise, **given, strip=strip, tail=tail)


def _stacked() -> Variants:
    product = integer_product(bytes_suffice=True)
    given = {
        **_SLIDES,
        **buffers("source", "padding", dtype=np.uint8),
        "flip": np.uint8(0),
        "stacked": scratch(np.int32),
        "strides": record(Strides),
        "weights": buffer(np.int8),
        "bias": buffer(np.int32),
        "epilogue": ending(np.int8, width=None),
    }
    for lanes in _widths() if product.group == 4 else ():
        for pixels in GENERAL_PIXELS:
            for width in 3, None:
                yield variant(
                    depthwise_dot, **given, window=AnyWindow(product, width, pixels, lanes)
                )


def _winograd() -> Variants:
    given = {
        "tasks": record(winograd.Tasks),
        "inputs": record(winograd.Images, memory=buffer()),
        "padding": record(winograd.Padding, zeros=buffer()),
        "outputs": record(winograd.Images, memory=None),
        **dict.fromkeys(("transformed", "products"), winograd.Points(scratch(), 0)),
        **buffers("weights", "direct_weights", "bias"),
        "lookahead": Lookahead((0,)),
        "risk": winograd.Risk(0.0, buffer()),
        "epilogue": ending(np.float32, width=0),
        "is_deep": True,
    }
    widest = min(max(width for _, width in shapes(FLOAT_PRODUCT)), winograd.WIDEST_TILE)
    for tile in (general_tile(FLOAT_PRODUCT, vectors + 1) for vectors in range(widest)):
        yield from (variant(winograd.winograd, **given, tile=tile, size=size) for size in (2, 4))


def _pooling() -> Variants:
    windows = record(spatial.Windows, table=buffer(WINDOW))
    given = {"down": windows, "across": windows, "bands": BANDS, "unrolled": (None, None)}
    sums = [("add", "f4", "f4"), ("add", "f8", "f8"), ("add", "f8", "f4"), ("add", "i4", "f4")]
    maxima = [("maximum", x, "f8" if x == "f8" else "f4") for x in COMPARED]
    for primitive, held, factors in *sums, *maxima:
        dtype = np.dtype(held)
        own = {
            "identity": dtype.type(0),
            "factors": buffer(factors),
            "vectors": partial_vectors(dtype),
        }
        for ends in summed_streams(dtype, primitive):
            yield variant(spatial.pool, **given, **ends, **own, primitive=primitive)
    lanes = instruction_set().lanes
    of_bytes = [
        {
            "source": Stream(buffer(x), Code.dequantizing(x)),
            "target": Stream(buffer(x), Code.quantizing(x)),
        }
        for x in BYTES
    ]
    for ends in *streams("source"), *of_bytes:
        tables, vectors = (
            buffers("down", "across", dtype=BLEND),
            {"pixel": ladder(lanes), "vectors": ladder(4 * lanes)},
        )
        yield variant(
            spatial.resize, **ends, **tables, lines=[scratch()] * 2, bands=BANDS, **vectors
        )


def _regions() -> Variants:
    given = {
        "bands": BANDS,
        "images": INDICES,
        **dict.fromkeys(("down", "across"), record(regions.Side, taps=scratch(regions.TAP))),
        "sampling": regions.Sampling(*[0.0] * 5),
        **dict.fromkeys(("index_check", "region_check"), CHECK),
    }
    for ends in streams("source", "regions"):
        yield from (variant(regions.roi_align, **given, **ends, is_max=x) for x in (False, True))


def _suppression() -> Variants:
    kept, keys, chosen = (
        suppression.Kept(scratch(), 0, 0.0, 0.0),
        scratch(np.int64),
        buffer(np.int32),
    )
    inputs = buffers("boxes", "scores", "iou_threshold", "score_threshold")
    yield variant(
        suppression.suppress, **inputs, has_threshold=FLAG, keys=keys, kept=kept, chosen=chosen
    )
    yield variant(suppression.list_chosen, chosen=chosen, selected=buffer(np.int64), total=chosen)
    detections = record(suppression.Detections, **buffers("corners", "labels", "scores", "counts"))
    for values in plain(), interpreted(np.float32):
        given = {
            "boxes": suppression.Anchored(values, values, 0, 0, [0.0] * 4),
            "scores": suppression.Scores(values, 0, 0, 0.0),
            "detections": detections,
        }
        for found in None, keys:
            yield variant(suppression.detect, **given, kept=kept, keys=[keys] * 2, found=found)


LISTS = (_depthwise, _stacked, _winograd, _pooling, _regions, _suppression)
