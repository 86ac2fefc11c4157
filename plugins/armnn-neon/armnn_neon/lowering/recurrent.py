"""LSTM and GRU: one product for the inputs of all times, then one step for the recurrence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_core import Tensor, TensorInfo, layers
from armnn_core.backend import Array, Layer, Term, derived_constant, shared, sizes
from armnn_neon.kernels import recurrent
from armnn_neon.kernels.grid import Vectors
from armnn_neon.kernels.programs import Code
from armnn_neon.kernels.recurrent import LstmGates, Matrix, Projection, Sequences, State
from armnn_neon.lowering import programs
from armnn_neon.lowering.context import Context, Rule
from armnn_neon.lowering.movement import add_copy
from armnn_neon.lowering.programs import FLOAT, encode_term, given
from armnn_neon.native.kernel import Kernel
from armnn_neon.native.memory import Buffer, Scratch, Storage
from armnn_neon.simd import instruction_set

# A band's sequences share each pass over the weights. By this many, arithmetic is the limit.
_LARGEST_BAND = 4 * recurrent.SEQUENCES_AT_ONCE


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


def _panel_width() -> int:
    return recurrent.PANEL_REGISTERS * instruction_set().lanes


def _matrices(context: Context, weights: Tensor, heights: Sequence[int]) -> list[Matrix]:
    """Consecutive groups of a matrix's rows, each in panels of its own."""
    width, depth = _panel_width(), weights.shape[1]
    packed = None
    if weights.is_constant:
        storage = shared(
            lambda: _in_panels(np.asarray(weights.data), heights),
            weights,
            key=("CpuAcc recurrent weights", *heights),
            restore=lambda storage: _from_panels(storage, heights, depth),
        )
        packed = Buffer(storage, FLOAT)
    matrices, row, panel = [], 0, 0
    for height in heights:
        panels = sizes.ceil_divide(height, width)
        if packed is None:
            data = _packed_at_run_time(
                context, context.buffer(weights) + row * depth, height, depth
            )
        else:
            data = packed + panel * depth * width
        matrices.append(Matrix(data, panels, depth))
        row, panel = row + height, panel + panels
    return matrices


def _in_panels(weights: Array, heights: Sequence[int]) -> Storage:
    width, groups = _panel_width(), np.split(weights, np.cumsum(heights[:-1], dtype=int))
    padded = np.concatenate([np.pad(x, ((0, -len(x) % width), (0, 0))) for x in groups])
    return Buffer.of(padded.reshape(-1, width, weights.shape[1]).transpose(0, 2, 1)).storage


def _from_panels(storage: Storage, heights: Sequence[int], depth: int) -> Array:
    width = _panel_width()
    panels = np.asarray(storage.content).view(FLOAT).reshape(-1, depth, width)
    is_real = np.concatenate([np.arange(n + -n % width) < n for n in heights])
    return panels.transpose(0, 2, 1).reshape(-1, depth)[is_real]


def _packed_at_run_time(context: Context, source: Buffer, height: int, depth: int) -> Buffer:
    """The padding is left as it is: nothing reads the sums that it goes into."""
    width = _panel_width()
    target = Buffer.empty(FLOAT, sizes.ceil_divide(height, width) * width * depth)
    (whole, left), size = divmod(height, width), width * depth
    for offset, shape in (0, (whole, depth, width)), (whole * size, (1, depth, left)):
        ends = source + offset, target + offset
        add_copy(context.plan, *ends, shape, (size, 1, depth), (size, width, 1))
    return target


def _activation(function: str) -> Code:
    return encode_term(layers.Activation(function).formula(given(FLOAT)))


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
        pitch = sizes.ceil_divide(longest, _panel_width()) * _panel_width()
        self._batch = Sequences(total, band, steps, pitch, layer.descriptor.of.reverse)

    def scratch(self) -> Scratch:
        return Scratch(FLOAT, self._batch.band * self._batch.pitch)

    def state(self, position: int, clip: float = 0) -> State:
        initial, final = self._layer.inputs[position], self._layer.outputs[position]
        value: Term = given(FLOAT)
        if clip > 0:
            value = layers.Activation("clamp", -clip, clip).formula(value)
        return State(
            initial=programs.real_source(self._context, initial),
            final=programs.real_target(self._context, final),
            rounding=encode_term(
                programs.to_real(final.info, programs.from_real(value, final.info))
            ),
            size=final.shape[1],
            vectors=Vectors.looping(final.shape[1], 2 * instruction_set().lanes),
            scratch=(self.scratch(), self.scratch()),
        )

    def add(self, kernel: Kernel, **arguments: object) -> None:
        self._context.plan.add(
            kernel,
            sizes.ceil_divide(self._batch.total, self._batch.band),
            self._cycles,
            batch=self._batch,
            inputs=self._context.buffer(self._layer.inputs[0]),
            target=programs.real_target(self._context, self._layer.output),
            **arguments,
        )


def _lower_lstm(context: Context, layer: Layer) -> None:
    descriptor, step = layer.descriptor.of, _Step(context, layer)
    weights, bias, *rest = layer.inputs[3:]
    options = descriptor.options(rest)
    gates = LstmGates(
        names="fco" if descriptor.cifg else "ifco",
        sigmoid=_activation("sigmoid"),
        activation=_activation(descriptor.activation),
        peepholes=context.buffer(options["peephole"]) if descriptor.peephole else None,
        norms=context.buffer(options["layer_norm"]) if descriptor.layer_norm else None,
        bias=context.buffer(bias) if descriptor.layer_norm else None,
    )
    projection = None
    if descriptor.projection:
        (matrix,) = _matrices(context, options["projection"], options["projection"].shape[:1])
        projection = Projection(matrix, context.buffer(options["projection_bias"]), step.scratch())
    step.add(
        recurrent.lstm,
        hidden=step.state(1, descriptor.projection_clip if descriptor.projection else 0),
        cell=step.state(2, descriptor.cell_clip),
        weights=_matrices(context, weights, weights.shape[:1])[0],
        sums=step.scratch(),
        gates=gates,
        projection=projection,
    )


def _lower_gru(context: Context, layer: Layer) -> None:
    weights, _, bias = layer.inputs[2:]
    step, cells = _Step(context, layer), weights.shape[1]
    step.add(
        recurrent.gru,
        hidden=step.state(1),
        weights=_matrices(context, weights, (2 * cells, cells)),
        bias=context.buffer(bias),
        sums=(step.scratch(), step.scratch()),
        sigmoid=_activation("sigmoid"),
        tanh=_activation("tanh"),
        linear_before_reset=layer.descriptor.of.linear_before_reset,
    )


def _lower(context: Context, layer: Layer) -> None:
    (_lower_lstm if isinstance(layer.descriptor.of, layers.Lstm) else _lower_gru)(context, layer)


RULE = Rule(_lower)
