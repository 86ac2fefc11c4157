"""What a device must have for right results. OpenCL's embedded profile promises little."""

import pyopencl as cl

from armnn_core.backend import Layer

from .traits import Traits


def device_refusal(handle: cl.Device) -> str | None:
    """Why no kernel can run on a device."""
    if handle.profile != "FULL_PROFILE" and "cles_khr_int64" not in handle.extensions.split():
        return "it has no 64-bit integers (cles_khr_int64)"
    if not handle.single_fp_config & cl.device_fp_config.INF_NAN:
        return "its floats have no infinity and no NaN"
    return None


def rounds_to_nearest(handle: cl.Device) -> bool:
    """Whether float arithmetic does. The alternative is towards zero."""
    return bool(handle.single_fp_config & cl.device_fp_config.ROUND_TO_NEAREST)


def layer_refusal(layer: Layer, traits: Traits) -> str | None:
    """Why a layer would not give CpuRef's bits on a device."""
    tensors = layer.inputs + layer.outputs
    if not traits.rounds_to_nearest and any(tensor.quantization for tensor in tensors):
        return "the device rounds floats towards zero, so quantized results could be a level off"
    return None
