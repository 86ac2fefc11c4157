"""What CpuRef gives for one layer, by which every backend is judged."""

from armnn_core.backend import Array, Layer
from armnn_ref import BackendFactory

_FUNCTIONS = BackendFactory().functions


def has_reference(layer: Layer) -> bool:
    return layer.type in _FUNCTIONS


def evaluate(layer: Layer, *inputs: Array) -> tuple[Array, ...]:
    """The outputs, which may be views of the inputs."""
    result = _FUNCTIONS[layer.type](layer, *inputs)
    return result if isinstance(result, tuple) else (result,)
