"""Which float32 layers can store their tensors as float16, whose range ends at 65,504."""

import math
from collections import Counter

import numpy as np

from ... import layers
from ...backend.sharing import derived_constant
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Array, Tensor, TensorInfo
from .matching import MOVING
from .steps import is_step_function

# The dtypes of these layers are their meaning, or are fixed by someone else.
_FIXED = frozenset(
    [
        *("Bitcast", "Cast", "ConvertFp16ToFp32", "ConvertFp32ToFp16", "Dequantize", "Quantize"),
        *("Debug", "DetectionPostProcess", "ExpertFullyConnected", "RoundToBfloat16", "StandIn"),
        *("NonMaxSuppression", "NonZero", "Random", "RoiAlign", "Unique", "WeightedGather"),
    ]
)
# These take ordinary values out of the range: 300 squared is past it.
_GROWING = frozenset(["CumulativeSum", "Exp", "Fft", "Power", "Square", "SquaredDifference"])
# These bring large values back into it.
_SHRINKING = frozenset(
    [
        *("Cos", "Erf", "Log", "Log1p", "Rsqrt", "Sign", "Sin", "Sqrt", "Softmax"),
        *("BatchNormalization", "L2Normalization", "LayerNormalization", "RmsNormalization"),
    ]
)
_SHRINKING_ACTIVATIONS = frozenset(["hard_sigmoid", "relu6", "sigmoid", "tanh"])
# These depend on the absolute error of their inputs, which may be masks of -1e9, or positions.
_DELICATE = frozenset(["Cos", "Exp", "LogSoftmax", "Sin", "Softmax"])
_PRODUCTS = frozenset(["BatchMatMul", "Convolution2d", "DepthwiseConvolution", "FullyConnected"])
_LEAST_LIFTED, _LEAST_NORMAL, _LARGEST = 2.0**-100, 2.0**-14, 65504.0


def halvable_layers(graph: Subgraph) -> set[Layer]:
    """The layers that float16 neither overflows in nor robs of the digits that matter."""
    kept = _inside_operators(graph) | _on_wide_values(graph) | _before_delicate_layers(graph)
    return {layer for layer in graph.layers if layer not in kept and _has_float16_version(layer)}


def halvable_inputs(layer: Layer) -> tuple[Tensor, ...]:
    """Attention's mask may be out of range, and converting its past would copy it on each run."""
    return layer.inputs[:3] if layer.type == "Attention" else layer.inputs


def _has_float16_version(layer: Layer) -> bool:
    if layer.type in _FIXED or any(x.quantization for x in layer.inputs):
        return False
    return any(x.dtype == np.float32 for x in halvable_inputs(layer)) and _constants_fit(layer)


def _constants_fit(layer: Layer) -> bool:
    """Whether float16 holds them: their largest magnitudes neither overflow nor fade away."""
    floats = [x for x in halvable_inputs(layer) if x.dtype == np.float32 and x.is_constant]
    if _has_weights(layer):  # What a faint bias loses, the output's own rounding would too.
        lift, (weights, *bias) = lift_of(layer), floats
        most = _LARGEST if lift == 1 else _LARGEST / 2 / lift
        return _fits(_peak(weights) * lift) and all(_peak(x) <= most for x in bias)
    return all(_fits(_peak(x)) for x in floats)


def lift_of(layer: Layer) -> float:
    """The least power of two that makes a product's faint weights normal numbers, or else 1.

    Weights are faint when a small scale has been folded into them, such as ConvNeXt's 1e-6.
    """
    if _has_weights(layer) and _LEAST_LIFTED < (peak := _peak(layer.inputs[1])) < _LEAST_NORMAL:
        return 2.0 ** math.ceil(math.log2(_LEAST_NORMAL / peak))
    return 1.0


def _has_weights(layer: Layer) -> bool:
    if layer.type not in _PRODUCTS:
        return False
    x, *others = layer.inputs
    return not x.is_constant and all(y.is_constant and y.dtype == np.float32 for y in others)


def _fits(peak: float) -> bool:
    return peak == 0 or _LEAST_NORMAL <= peak <= _LARGEST


def _peak(x: Tensor) -> float:
    """The largest finite magnitude in a constant."""

    def find() -> Array:
        values = np.asarray(x.data)
        return np.asarray(np.abs(values).max(initial=0, where=np.isfinite(values)))

    found = derived_constant(find, x, key="peak", info=TensorInfo((), x.dtype))
    return float(np.asarray(found.data))


def _inside_operators(graph: Subgraph) -> set[Layer]:
    """The layers of an operator share its name. If several of them round, all stay float32."""
    rounding = Counter(layer.name for layer in graph.layers if not _only_picks(layer))
    return {layer for layer in graph.layers if rounding[layer.name] > 1}


def _only_picks(layer: Layer) -> bool:
    clamps = isinstance(layer.descriptor, layers.Activation) and layer.descriptor.bounds
    return bool(clamps) or layer.type in MOVING


def _on_wide_values(graph: Subgraph) -> set[Layer]:
    """From each layer that may leave the range, up to those that return to it."""
    found: set[Layer] = set()
    wide: set[Tensor] = set()
    for layer in graph.layers:
        if _grows(layer) or not wide.isdisjoint(halvable_inputs(layer)):
            found.add(layer)
            if not _shrinks(layer):
                wide.update(x for x in layer.outputs if x.dtype.kind == "f")
    return found


def _grows(layer: Layer) -> bool:
    match layer.descriptor:
        case layers.Reduce(function=function):
            return function in ("sum", "product")
        case layers.ScatterElements(reduction=reduction) | layers.ScatterNd(reduction=reduction):
            return reduction in ("sum", "product")
        case layers.Elementwise():
            squares = layer.type == "Multiplication" and len(set(layer.inputs)) == 1
            return squares or layer.type in _GROWING or not _constants_fit(layer)
    return layer.type in _GROWING or (layer.type in MOVING and not _constants_fit(layer))


def _shrinks(layer: Layer) -> bool:
    if isinstance(layer.descriptor, layers.Activation):
        return layer.descriptor.function in _SHRINKING_ACTIVATIONS
    return layer.type in _SHRINKING


def _before_delicate_layers(graph: Subgraph) -> set[Layer]:
    """Those layers, and the elementwise ones that lead to them, back to the scores' product."""
    found: set[Layer] = set()
    needed: set[Tensor] = set()
    for layer in reversed(graph.layers):
        leads_there = not needed.isdisjoint(layer.outputs)
        is_local = isinstance(layer.descriptor, layers.Elementwise) or layer.type in MOVING
        if layer.type in _DELICATE or is_step_function(layer) or (leads_there and is_local):
            found.add(layer)
            needed.update(layer.inputs)
        elif leads_there and layer.type in ("BatchMatMul", "FullyConnected"):
            found.add(layer)
    return found
