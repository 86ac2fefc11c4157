"""Layers with several outputs: LSTM, detection and stand-ins."""

from collections.abc import Iterable, Mapping

import numpy as np

from armnn_core import LayerValidationException, Tensor, layers
from armnn_core.backend import Array

from .. import descriptors
from .site import Site, choose

_LSTM_ACTIVATIONS = {0: "identity", 1: "relu", 3: "relu6", 4: "tanh", 6: "sigmoid"}


def lstm(
    d: descriptors.LstmDescriptor,
    parameters: Mapping[str, Tensor],
    site: Site,
    x: Tensor,
    hidden: Tensor,
    cell: Tensor,
) -> tuple[Tensor, ...]:
    """One step. The outputs are a scratch buffer, which stays zero, both states and the output."""

    def values(names: Iterable[str]) -> list[Array]:
        if missing := [name for name in names if name not in parameters]:
            raise LayerValidationException(f"it needs {', '.join(missing)}")
        return [parameters[x].info.dequantize(np.asarray(parameters[x].data)) for x in names]

    gates = ["Input", "Forget", "Cell", "Output"][d.m_CifgEnabled :]
    operands = [
        np.concatenate(values([f"m_InputTo{gate}Weights" for gate in gates])),
        np.concatenate(values([f"m_RecurrentTo{gate}Weights" for gate in gates])),
        np.concatenate(values([f"m_{gate}GateBias".replace("CellGate", "Cell") for gate in gates])),
    ]
    if d.m_PeepholeEnabled:
        operands.append(np.stack(values([f"m_CellTo{x}Weights" for x in gates if x != "Cell"])))
    if d.m_LayerNormEnabled:
        operands.append(np.stack(values([f"m_{gate}LayerNormWeights" for gate in gates])))
    if d.m_ProjectionEnabled:
        [weights] = values(["m_ProjectionWeights"])
        bias = values(parameters.keys() & {"m_ProjectionBias"})
        operands += [weights, *(bias or [np.zeros(len(weights), weights.dtype)])]
    layer = layers.Lstm(
        cifg=d.m_CifgEnabled,
        peephole=d.m_PeepholeEnabled,
        layer_norm=d.m_LayerNormEnabled,
        projection=d.m_ProjectionEnabled,
        activation=choose(_LSTM_ACTIVATIONS, d.m_ActivationFunc, "m_ActivationFunc"),
        cell_clip=d.m_ClippingThresCell,
        projection_clip=d.m_ClippingThresProj,
    )
    step = site.reshape(site.real(x), (x.shape[0], 1, -1))
    _, hidden, cell = site.network.add_many(
        layer, step, site.real(hidden), site.real(cell), *operands, name=site.name
    )
    scratch = site.network.constant(np.zeros((x.shape[0], len(operands[2])), cell.dtype))
    return scratch, hidden, cell, hidden


def detection(
    d: descriptors.DetectionPostProcessDescriptor,
    anchors: Tensor,
    site: Site,
    encodings: Tensor,
    scores: Tensor,
) -> tuple[Tensor, ...]:
    layer = layers.DetectionPostProcess(
        num_classes=d.m_NumClasses,
        max_detections=d.m_MaxDetections,
        score_threshold=d.m_NmsScoreThreshold,
        iou_threshold=d.m_NmsIouThreshold,
        scales=(d.m_ScaleY, d.m_ScaleX, d.m_ScaleH, d.m_ScaleW),
        max_classes_per_detection=d.m_MaxClassesPerDetection,
        detections_per_class=d.m_DetectionsPerClass,
        regular_nms=d.m_UseRegularNms,
    )
    return site.network.add_many(layer, encodings, scores, anchors, name=site.name)


def stand_in(site: Site, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The layer's name serves as the operator's, by which a backend may claim it."""
    outputs = tuple(filter(None, site.declared))
    if len(outputs) < len(site.declared):
        raise LayerValidationException("its output slots need SetTensorInfo")
    return site.network.add_many(layers.StandIn(site.name, outputs), *inputs, name=site.name)
