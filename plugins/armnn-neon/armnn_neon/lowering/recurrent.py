"""LSTM and GRU: one product for the inputs of all times, then one step for the recurrence."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.backend import Array, Layer, Rule, derived_constant, sizes
from armnn_neon.kernels import recurrent
from armnn_neon.kernels.arguments import Anywhere, Known, Tiered
from armnn_neon.kernels.buffers import NOTHING, Buffer, Scratch, Storage
from armnn_neon.kernels.kernel import Kernel
from armnn_neon.kernels.programs import Stream
from armnn_neon.kernels.recurrent import (
    Activation,
    LstmGates,
    Matrix,
    Projection,
    Sequences,
    State,
    state_vectors,
)
from armnn_neon.lowering import programs
from armnn_neon.lowering.context import Context
from armnn_neon.lowering.programs import FLOAT, encode_term, given
from armnn_neon.lowering.recurrent_weights import packed_matrices, panel_width
from armnn_neon.lowering.scripts import interpreted, is_plain, script
from armnn_neon.lowering.vectors import looping_vectors
from armnn_neon.simd import instruction_set

# A band's sequences share each pass over the weights. By this many, arithmetic is the limit.
_LARGEST_BAND = 4 * recurrent.SEQUENCES_AT_ONCE
# Threads that share one sequence meet after each time. Below this many weights, that costs more.
_WEIGHTS_WORTH_SHARING = 2**17


@dataclass(frozen=True)
class Recurrence:
    """What is left of a layer once its input has been multiplied by the input weights.

    Its inputs are that product, then the layer's own without the input and those weights.
    """

    of: layers.Lstm | layers.Gru


def split(layer: Layer) -> list[Layer] | None:
    """An Lstm or a Gru as a FullyConnected and a Recurrence, both in float32."""
    if layer.inputs[0].dtype == np.float64:
        return None
    parts: list[Layer] = []

    def real(x: Tensor) -> Tensor:
        if (info := TensorInfo(x.shape, FLOAT)).dtype == x.dtype:
            return x
        if x.is_constant:
            key = ("real", x.quantization)
            return derived_constant(lambda: _real_values(x), x, key=key, info=info)
        conversion = layers.Dequantize() if x.quantization else layers.Cast()
        parts.append(Layer(layer.name, conversion, (x,), (Tensor(x.name, info),)))
        return parts[-1].output

    states = layer.inputs[1 : len(layer.outputs)]
    x = real(layer.inputs[0])
    input_weights, weights, bias, *others = map(real, layer.inputs[len(layer.outputs) :])
    product = Tensor(layer.name, TensorInfo((*x.shape[:2], input_weights.shape[0]), FLOAT))
    is_bias_late = layer.type == "Lstm" and layer.descriptor.layer_norm
    factors = (x, input_weights) if is_bias_late else (x, input_weights, bias)
    inputs = (product, *states, weights, bias, *others)
    return [
        *parts,
        Layer(layer.name, layers.FullyConnected(), factors, (product,)),
        replace(layer, descriptor=Recurrence(layer.descriptor), inputs=inputs),
    ]


def _real_values(x: Tensor) -> Array:
    return x.info.dequantize(np.asarray(x.data)).astype(FLOAT)


def _activation(function: str) -> Activation:
    bounds = {"relu": (0, np.inf), "relu6": (0, 6)}.get(function, (-np.inf, np.inf))
    return Activation(
        Known(function == "tanh"), Known(function == "sigmoid"), *map(np.float32, bounds)
    )


def _with_streams(target: Stream, states: Mapping[str, State]) -> dict[str, object]:
    """General kernels convert all of these through the interpreter, unless none needs it."""
    ends = [target, *(x for state in states.values() for x in (state.initial, state.final))]
    if all(map(is_plain, ends)) and all(len(x.rounding.instructions) == 1 for x in states.values()):
        return {"target": target, **states}
    return {"target": interpreted(target)} | {
        name: state._replace(
            initial=interpreted(state.initial, FLOAT),
            final=interpreted(state.final),
            rounding=Tiered(script(state.rounding), state.rounding),
        )
        for name, state in states.items()
    }


class _Step:
    """The step of a Recurrence, with the arguments that LSTM and GRU have in common."""

    def __init__(self, context: Context, layer: Layer) -> None:
        self._context, self._layer = context, layer
        total, steps, gate_cells = layer.inputs[0].shape
        weights, plan = layer.inputs[len(layer.outputs)], context.plan
        self._cycles = total * steps * (200 + weights.info.size // instruction_set().lanes)
        band = sizes.minimum(
            sizes.ceil_divide(total, plan.threads_for(self._cycles)), _LARGEST_BAND
        )
        longest = sizes.maximum(gate_cells, layer.output.shape[2])
        pitch = sizes.ceil_divide(longest, panel_width()) * panel_width()
        self._batch = Sequences(total, band, steps, pitch, np.bool_(layer.descriptor.of.reverse))

    def scratch(self) -> Scratch:
        return Scratch(FLOAT, self._batch.band * self._batch.pitch)

    def state(self, position: int, clip: float = 0) -> State:
        initial, final = self._layer.inputs[position], self._layer.outputs[position]
        value, vectors = given(FLOAT), state_vectors()
        if not getattr(
            self._layer.descriptor.of, "layer_norm", False
        ):  # Its sums follow the width.
            vectors = looping_vectors(final.shape[1], 2 * instruction_set().lanes)
        return State(
            initial=programs.real_source(self._context, initial),
            final=programs.real_target(self._context, final),
            limit=np.float32(clip if clip > 0 else np.inf),
            rounding=encode_term(
                programs.to_real(final.info, programs.from_real(value, final.info))
            ),
            size=final.shape[1],
            vectors=Tiered(state_vectors(), vectors),
            scratch=(self.scratch(), self.scratch()),
        )

    def matrices(self, weights: Tensor, *heights: int) -> list[Matrix]:
        packed = packed_matrices(self._context, weights, heights or weights.shape[:1])
        return [matrix._replace(sums=Anywhere(self.scratch())) for matrix in packed]

    def add(
        self,
        kernel: Kernel,
        states: Mapping[str, State],
        of_hidden: Mapping[str, Matrix],
        **others: object,
    ) -> None:
        """All are arguments of the kernel. `of_hidden` are the weights of the hidden state."""
        plan, batch = self._context.plan, self._batch
        inputs = self._context.buffer(self._layer.inputs[0])
        target = programs.real_target(self._context, self._layer.output)
        tasks = sizes.ceil_divide(batch.total, batch.band)
        weights = sum(x.panels * panel_width() * x.depth for x in of_hidden.values())
        if plan.threads > 1 and sizes.typical(weights) >= _WEIGHTS_WORTH_SHARING:
            if (is_single := sizes.equal(batch.total, 1)) is not False:
                with plan.only_where(is_single):
                    self._add_by_times(kernel, inputs, target, states, of_hidden, others)
            tasks = sizes.select(is_single, 0, tasks)
        ends = {"batch": batch, "inputs": inputs, **_with_streams(target, states)}
        plan.add(kernel, tasks, self._cycles, **ends, **of_hidden, **others)

    def _add_by_times(
        self,
        kernel: Kernel,
        inputs: Buffer,
        target: Stream,
        states: Mapping[str, State],
        of_hidden: Mapping[str, Matrix],
        others: Mapping[str, object],
    ) -> None:
        """One sequence, with a step for each product, and the state in the arena between them."""
        plan, batch = self._context.plan, self._batch
        held = {name: programs.temporary(FLOAT, x.size) for name, x in states.items()}
        sums = {name: Buffer.empty(FLOAT, batch.pitch) for name in of_hidden}
        done = {
            name: x._replace(panels=0, sums=Anywhere(sums[name])) for name, x in of_hidden.items()
        }
        first, direction = (batch.steps - 1, -1) if batch.reverse else (0, 1)
        windows: dict[Storage, int] = {}

        def at_each_time(sequence: Buffer, size: int) -> Buffer:
            window = Storage(size * sequence.dtype.itemsize, host=sequence + first * size)
            windows[window] = direction * window.nbytes
            return Buffer(window, sequence.dtype)

        def add(steps: int, inputs: Buffer, target: Stream, *in_arena: str) -> None:
            """With no steps, the kernel only converts the state."""
            own = {
                name: state._replace(
                    initial=held[name] if "initial" in in_arena else state.initial,
                    final=held[name] if "final" in in_arena else state.final,
                )
                for name, state in states.items()
            }
            single = Sequences(1, 1, steps, batch.pitch, reverse=np.False_)
            ends = {"batch": single, "inputs": inputs, **_with_streams(target, own)}
            plan.add(kernel, 1, 0, **ends, **done, **others)

        add(0, inputs, target, "final")
        with plan.repeated(sizes.select(sizes.equal(batch.total, 1), batch.steps, 0), 1, windows):
            for name, matrix in of_hidden.items():
                cycles = matrix.panels * matrix.depth * recurrent.PANEL_REGISTERS
                band = sizes.ceil_divide(matrix.panels, plan.threads_for(cycles))
                operands = {
                    "weights": matrix._replace(sums=sums[name]),
                    "state": held["hidden"].data,
                }
                tasks = sizes.ceil_divide(matrix.panels, band)
                plan.add(recurrent.multiply_state, tasks, cycles, band=band, **operands)
            results = target._replace(data=at_each_time(target.data, states["hidden"].size))
            add(
                1, at_each_time(inputs, self._layer.inputs[0].shape[2]), results, "initial", "final"
            )
        add(0, inputs, target, "initial")


def _lower_lstm(context: Context, layer: Layer) -> None:
    descriptor, step = layer.descriptor.of, _Step(context, layer)
    weights, bias, *rest = layer.inputs[3:]
    options = descriptor.options(rest)

    def buffer(name: str) -> Buffer:
        return context.buffer(options[name]) if name in options else NOTHING.view(FLOAT)

    gates = LstmGates(
        is_coupled=Known(bool(descriptor.cifg)),
        activation=_activation(descriptor.activation),
        has_peepholes=Known(bool(descriptor.peephole)),
        peepholes=buffer("peephole"),
        has_norms=Known(bool(descriptor.layer_norm)),
        norms=buffer("layer_norm"),
        bias=context.buffer(bias) if descriptor.layer_norm else NOTHING.view(FLOAT),
    )
    matrix = Matrix(NOTHING.view(FLOAT), 0, 0, Anywhere(NOTHING.view(FLOAT)))
    if descriptor.projection:
        (matrix,) = step.matrices(options["projection"])
    is_projected = Known(bool(descriptor.projection))
    projection = Projection(is_projected, matrix, buffer("projection_bias"), step.scratch())
    states = {
        "hidden": step.state(1, descriptor.projection_clip if descriptor.projection else 0),
        "cell": step.state(2, descriptor.cell_clip),
    }
    of_hidden = {"weights": step.matrices(weights)[0]}
    step.add(recurrent.lstm, states, of_hidden, gates=gates, projection=projection)


def _lower_gru(context: Context, layer: Layer) -> None:
    weights, _, bias = layer.inputs[2:]
    step, cells = _Step(context, layer), weights.shape[1]
    matrices = dict(zip(("gates", "candidate"), step.matrices(weights, 2 * cells, cells)))
    linear_before_reset = bool(layer.descriptor.of.linear_before_reset)
    of_reset_state = {} if linear_before_reset else {"candidate": matrices.pop("candidate")}
    step.add(
        recurrent.gru,
        {"hidden": step.state(1)},
        matrices,
        **of_reset_state,
        bias=context.buffer(bias),
        linear_before_reset=linear_before_reset,
    )


def _lower(context: Context, layer: Layer) -> None:
    (_lower_lstm if isinstance(layer.descriptor.of, layers.Lstm) else _lower_gru)(context, layer)


RULE = Rule(_lower)
