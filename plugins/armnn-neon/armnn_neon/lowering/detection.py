"""RoiAlign, NonMaxSuppression and DetectionPostProcess."""

import math

import numpy as np

from armnn_core.backend import Layer, Rule, sizes
from armnn_neon.kernels import suppression
from armnn_neon.kernels.buffers import Buffer, Scratch
from armnn_neon.kernels.regions import TAP, Sampling, Side, roi_align
from armnn_neon.kernels.stored import Indices
from armnn_neon.kernels.suppression import BOX_FIELDS, Anchored, Detections, Kept, Scores
from armnn_neon.lowering.bands import cut_into_bands
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import FLOAT, real_source, real_target
from armnn_neon.lowering.scripts import streams
from armnn_neon.simd import instruction_set

_CYCLES_PER_BOX = 20
_USUAL_TAPS = 16  # Of a cell with two samples along each axis.


def _lower_roi_align(context: Context, layer: Layer) -> None:
    (x, regions, images), descriptor, plan = layer.inputs, layer.descriptor, context.plan
    (batch, height, width, channels), (count, *cells, _) = x.shape, layer.output.shape
    register, most = instruction_set().lanes, descriptor.MAX_SAMPLES
    cycles = layer.output.info.size * _USUAL_TAPS // register
    tasks, bands = cut_into_bands(plan, count, cells[0], cycles)
    shift, least_extent = (0.5, -math.inf) if descriptor.half_pixel else (0, 1)
    sampling = descriptor.scale, shift, least_extent, descriptor.samples, most
    too_large = "region {index} is not finite, or needs more than {size} samples along a cell"
    sources = {"source": real_source(context, x), "regions": real_source(context, regions)}
    plan.add(
        roi_align,
        tasks,
        cycles,
        bands=bands,
        batch=batch,
        images=Indices.of(context.buffer(images)),
        **streams(real_target(context, layer.output), **sources),
        down=Side(height, width * channels, cells[0], Scratch(TAP, 2 * most)),
        across=Side(width, channels, cells[1], Scratch(TAP, 2 * most)),
        sampling=Sampling(*map(np.float32, sampling)),
        index_check=plan.check(str(layer)),
        region_check=plan.check(str(layer), too_large),
        is_max=descriptor.function == "max",
    )


def _kept(most: int, threshold: float, apart: float) -> Kept:
    memory = Scratch(FLOAT, BOX_FIELDS * most + instruction_set().lanes)
    return Kept(memory, most, np.float32(threshold), np.float32(apart))


def _lower_suppression(context: Context, layer: Layer) -> None:
    boxes, scores, iou_threshold, *score_threshold = map(context.buffer, layer.inputs)
    plan, (images, classes, count) = context.plan, layer.inputs[1].shape
    rows, most = images * classes, sizes.minimum(layer.descriptor.most, count)
    chosen = Buffer.empty(np.int32, rows * (most + 1))
    plan.add(
        suppression.suppress,
        sizes.select(most > 0, rows, 0),
        rows * count * _CYCLES_PER_BOX,
        boxes=boxes,
        scores=scores,
        count=count,
        classes=classes,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold[0] if score_threshold else iou_threshold,
        has_threshold=np.bool_(bool(score_threshold)),
        keys=Scratch(np.int64, count),
        kept=_kept(most, 0, -math.inf),
        chosen=chosen,
        rows=rows,
    )
    selected, total = map(context.buffer, layer.outputs)
    shape = {"rows": rows, "most": most, "classes": classes, "room": layer.output.shape[0]}
    plan.add(suppression.list_chosen, 1, 0, chosen=chosen, selected=selected, total=total, **shape)


def _lower_post_process(context: Context, layer: Layer) -> None:
    encodings, scores, anchors = (real_source(context, x) for x in layer.inputs)
    descriptor, (images, count, coordinates) = layer.descriptor, layer.inputs[0].shape
    classes, pitch, is_regular = (
        descriptor.num_classes,
        layer.inputs[1].shape[2],
        descriptor.regular_nms,
    )
    most = descriptor.detections_per_class if is_regular else descriptor.max_detections
    most = sizes.minimum(most, count)
    per_box = 1 if is_regular else min(descriptor.max_classes_per_detection, classes)
    outputs = map(context.buffer, layer.outputs)
    threshold = np.float32(descriptor.score_threshold)
    read = streams(encodings=encodings, anchors=anchors, scores=scores.at(pitch - classes))
    context.plan.add(
        suppression.detect,
        images,
        images * count * (classes + _CYCLES_PER_BOX),
        boxes=Anchored(
            read["encodings"],
            read["anchors"],
            count,
            coordinates,
            [*map(np.float32, descriptor.scales)],
        ),
        scores=Scores(read["scores"], classes, pitch, threshold),
        detections=Detections._make(
            (*outputs, layer.outputs[1].shape[1], descriptor.max_detections, per_box)
        ),
        kept=_kept(most, descriptor.iou_threshold, 0),
        keys=[Scratch(np.int64, n) for n in (count, classes * (most if is_regular else 1))],
        found=Scratch(np.int64, classes * most) if is_regular else None,
    )


def _refusal(layer: Layer) -> str | None:
    if any(x.dtype == np.float64 for x in layer.inputs):
        return "it computes this layer in float32, not float64"
    if any(x.quantization and x.quantization.axis is not None for x in layer.inputs):
        return "it takes one scale for each tensor"
    return None


ROI_ALIGN = Rule(_lower_roi_align, _refusal)
SUPPRESSION = Rule(_lower_suppression)
POST_PROCESS = Rule(_lower_post_process, _refusal)
