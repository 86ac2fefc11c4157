"""Recurrent layers of a fixed length, unrolled over time for backends without a kernel for them."""

from collections.abc import Callable, Sequence

from ... import layers
from ...graph.builder import Builder
from ...graph.sizes import is_open
from ...graph.subgraph import Layer
from ...graph.tensor import Tensor, constant
from .normalizations import standardize
from .real import from_real, to_real

# Unrolling makes some fifteen layers a step; past this, a backend had better decline.
_MAX_STEPS = 2048
_LAYER_NORM_EPSILON = 1e-8


def lstm(builder: Builder, layer: Layer) -> tuple[Tensor, ...] | None:
    descriptor, add = layer.descriptor, builder.add
    if not _can_unroll(layer):
        return None
    x, hidden, cell, *parameters = layer.inputs
    input_weights, recurrent_weights, bias, *rest = (to_real(builder, p) for p in parameters)
    options = descriptor.options(rest)
    gates = "fco" if descriptor.cifg else "ifco"
    peepholes, norms, biases = {}, {}, {}
    if descriptor.peephole:
        peepholes = dict(
            zip(gates.replace("c", ""), _rows(builder, options["peephole"], len(gates) - 1))
        )
    if descriptor.layer_norm:
        norms = dict(zip(gates, _rows(builder, options["layer_norm"], len(gates))))
        biases = dict(zip(gates, _rows(builder, bias, len(gates))))
    activation, sigmoid = layers.Activation(descriptor.activation), layers.Activation("sigmoid")

    def gate(name: str, sums: dict[str, Tensor], state: Tensor) -> Tensor:
        total = sums[name]
        if name in peepholes:
            total = add(
                layers.Addition(), total, add(layers.Multiplication(), state, peepholes[name])
            )
        if name in norms:
            total = standardize(builder, total, _LAYER_NORM_EPSILON)
            total = add(
                layers.Addition(), add(layers.Multiplication(), total, norms[name]), biases[name]
            )
        return add(activation if name == "c" else sigmoid, total)

    def step(projected: Tensor) -> Tensor:
        nonlocal hidden, cell
        state = to_real(builder, cell)
        total = add(layers.FullyConnected(), to_real(builder, hidden), recurrent_weights)
        total = add(layers.Addition(), total, projected)
        sums = dict(zip(gates, _columns(builder, total, len(gates))))
        keep = gate("f", sums, state)
        admit = add(layers.Subtraction(), 1, keep) if descriptor.cifg else gate("i", sums, state)
        admitted = add(layers.Multiplication(), admit, gate("c", sums, state))
        state = add(layers.Addition(), add(layers.Multiplication(), keep, state), admitted)
        cell = from_real(builder, _clipped(builder, state, descriptor.cell_clip), cell.info)
        state = to_real(builder, cell)
        result = add(layers.Multiplication(), gate("o", sums, state), add(activation, state))
        if descriptor.projection:
            projection = options["projection"], options["projection_bias"]
            result = add(layers.FullyConnected(), result, *projection)
            result = _clipped(builder, result, descriptor.projection_clip)
        hidden = from_real(builder, result, hidden.info)
        return hidden

    early_bias = () if descriptor.layer_norm else (bias,)
    projected = add(layers.FullyConnected(), to_real(builder, x), input_weights, *early_bias)
    return _unroll(builder, projected, step, descriptor.reverse), hidden, cell


def gru(builder: Builder, layer: Layer) -> tuple[Tensor, ...] | None:
    descriptor, add = layer.descriptor, builder.add
    if not _can_unroll(layer):
        return None
    x, hidden, input_weights, recurrent_weights, input_bias, recurrent_bias = (
        to_real(builder, tensor) for tensor in layer.inputs
    )
    recurrent = list(zip(_rows(builder, recurrent_weights, 3), _rows(builder, recurrent_bias, 3)))

    def step(projected: Tensor) -> Tensor:
        nonlocal hidden
        *gate_inputs, new = _columns(builder, projected, 3)
        update, reset = (
            add(
                layers.Activation("sigmoid"),
                add(layers.Addition(), add(layers.FullyConnected(), hidden, *parameters), part),
            )
            for part, parameters in zip(gate_inputs, recurrent)
        )
        if descriptor.linear_before_reset:
            recalled = add(layers.FullyConnected(), hidden, *recurrent[2])
            recalled = add(layers.Multiplication(), recalled, reset)
        else:
            recalled = add(layers.Multiplication(), hidden, reset)
            recalled = add(layers.FullyConnected(), recalled, *recurrent[2])
        new = add(layers.Activation("tanh"), add(layers.Addition(), recalled, new))
        kept = add(layers.Multiplication(), update, add(layers.Subtraction(), hidden, new))
        hidden = add(layers.Addition(), new, kept)
        return hidden

    projected = add(layers.FullyConnected(), x, input_weights, input_bias)
    sequence = _unroll(builder, projected, step, descriptor.reverse)
    return tuple(from_real(builder, tensor, layer.output.info) for tensor in (sequence, hidden))


def _can_unroll(layer: Layer) -> bool:
    steps = layer.inputs[0].shape[1]
    return not is_open(steps) and steps <= _MAX_STEPS


def _unroll(
    builder: Builder, projected: Tensor, step: Callable[[Tensor], Tensor], reverse: bool
) -> Tensor:
    """Apply `step` to each time of [B, T, features], and join the results likewise."""
    batch, steps, features = projected.shape
    inputs = _columns(
        builder, builder.add(layers.Reshape((batch, steps * features)), projected), steps
    )
    direction = -1 if reverse else 1
    results = [step(x) for x in inputs[::direction]][::direction]
    shape = (batch, steps, results[0].shape[1])
    return builder.add(layers.Reshape(shape), builder.add(layers.Merger(), *results))


def _columns(builder: Builder, x: Tensor, count: int) -> Sequence[Tensor]:
    return builder.add_many(layers.Splitter((x.shape[-1] // count,) * count), x)


def _rows(builder: Builder, x: Tensor, count: int) -> Sequence[Tensor]:
    size = x.shape[0] // count
    if (data := x.data) is not None:
        return [constant(data[i * size : (i + 1) * size]) for i in range(count)]
    return builder.add_many(layers.Splitter((size,) * count, axis=0), x)


def _clipped(builder: Builder, x: Tensor, limit: float) -> Tensor:
    return builder.add(layers.Activation("clamp", -limit, limit), x) if limit > 0 else x
