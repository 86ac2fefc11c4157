"""The random operators. One with a seed draws the same numbers in every run."""

from collections.abc import Callable, Sequence

import numpy as np

from armnn_core import layers
from armnn_core.compiler.parsing import DType, RandomKey, Value

from ..call import Call, Rule


def _draw(call: Call, shape: Sequence[int], distribution: str = "uniform") -> Value:
    call.require_size(shape, np.float32)
    seed: tuple[int, ...] = ()
    if call.has("seed"):  # In a loop that is unrolled, each iteration must draw other numbers.
        call.emitter.draws[place := (call.node.name, call.node.outputs)] += 1
        seed = int(np.float32(call.number("seed")).view(np.uint32)), call.emitter.draws[place]
    key = call.emitter.add(RandomKey(seed))
    return key.apply(layers.Random(tuple(shape), distribution=distribution))


def _normal(call: Call, shape: Sequence[int], dtype: DType) -> Value:
    y = _draw(call, shape, "normal").cast(np.promote_types(dtype, np.float32))
    return (y * call.number("scale", 1) + call.number("mean", 0)).cast(dtype)


def _uniform(call: Call, shape: Sequence[int], dtype: DType) -> Value:
    low, high = call.number("low", 0), call.number("high", 1)
    y = _draw(call, shape).cast(np.promote_types(dtype, np.float32))
    y = (y * (high - low) + low).cast(dtype)
    # Rounding must not reach the upper end.
    return y.minimum(float(np.nextafter(dtype.type(high), dtype.type(low)))) if low < high else y


def _with_shape(draw: Callable[[Call, Sequence[int], DType], Value]) -> Rule:
    return lambda call: draw(call, call.items("shape", int), _float_type(call, np.dtype("f")))


def _like(draw: Callable[[Call, Sequence[int], DType], Value]) -> Rule:
    return lambda call, x: draw(call, x.shape, _float_type(call, x.dtype))


def _float_type(call: Call, default: DType) -> DType:
    dtype = call.dtype("dtype", default)
    call.require(dtype.kind == "f", f"it draws floats, not {dtype}")
    return dtype


def bernoulli(call: Call, x: Value) -> Value:
    wide = x.widened()
    return (_draw(call, x.shape).cast(wide.dtype) < wide).cast(call.dtype("dtype", x.dtype))


def multinomial(call: Call, logits: Value) -> Value:
    """A sample's class is the number of running sums that its draw reaches."""
    call.require_rank(logits, 2, 2)
    weights = logits.cast(np.float32).apply(layers.Softmax())
    sums = weights.apply(layers.CumulativeSum()).unsqueeze(1)
    draws = _draw(call, (logits.shape[0], call.integer("sample_size", 1), 1))
    total = sums.window(2, logits.shape[1] - 1, 1)
    reached = (sums <= draws * total) & (sums < total)
    return reached.cast(call.dtype("dtype", np.int32)).reduce("sum", [2], keep_dims=False)


RULES: dict[str, Rule] = {
    "Bernoulli": bernoulli,
    "Multinomial": multinomial,
    "RandomNormal": _with_shape(_normal),
    "RandomNormalLike": _like(_normal),
    "RandomUniform": _with_shape(_uniform),
    "RandomUniformLike": _like(_uniform),
}
