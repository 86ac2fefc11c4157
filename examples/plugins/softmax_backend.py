"""A whole backend in one loose file. It takes a model's Softmax layer, and nothing else.

armnn inspect mobilenet_v2.tflite --dynamic-backends-path examples/plugins
"""

import numpy as np

from armnn_core.backend import Array, FunctionBackend, Layer


def softmax(layer: Layer, stored: Array) -> Array:
    axis, x = layer.descriptor.axis, layer.inputs[0].info.dequantize(stored)
    logits = x.astype(np.promote_types(x.dtype, np.float32)) * layer.descriptor.beta
    with np.errstate(invalid="ignore"):
        weights = np.exp(logits - logits.max(axis, keepdims=True))
    return layer.output.info.quantize(weights / weights.sum(axis, keepdims=True))


def GetBackendId() -> str:
    return "SoftmaxOnly"


def GetVersion() -> tuple[int, int]:
    return (1, 2)


def BackendFactory() -> FunctionBackend:
    return FunctionBackend(GetBackendId(), {"Softmax": softmax})
