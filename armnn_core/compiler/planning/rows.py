"""Layers that work on each row by itself. A row is one line along a tensor's last axis.

Such a layer can be given fewer rows, or the rows of several callers at once.
"""

from collections.abc import Iterable
from dataclasses import replace

from ... import layers
from ...exceptions import InvalidArgumentException
from ...graph.builder import Builder
from ...graph.sizes import is_open
from ...graph.subgraph import Layer, Subgraph
from ...graph.tensor import Tensor, with_size
from .signature import Signature, shown

PRODUCTS = ("FullyConnected", "BlockFullyConnected")
_ALONG_A_ROW = (*PRODUCTS, "RmsNormalization", "LayerNormalization", "L2Normalization")


def row_operands(layer: Layer) -> list[Tensor]:
    """The inputs whose rows give the outputs' rows, one for one. All rows share the other inputs.

    The list is empty for a layer that mixes rows.
    """
    if not layer.outputs or (shape := layer.output.shape)[1:] == () or is_open(shape[-1]):
        return []
    if layer.type in _ALONG_A_ROW:
        operands = [layer.inputs[0]] * (layer.inputs[0] not in layer.inputs[1:])
    elif layer.type in ("Splitter", "Softmax", "LogSoftmax"):
        operands = [layer.inputs[0]] * (layer.descriptor.axis == len(shape) - 1)
    elif isinstance(layer.descriptor, layers.Elementwise):
        operands = [x for x in layer.inputs if any(size != 1 for size in x.shape[:-1])]
        operands = operands or [x for x in layer.inputs if not x.is_constant and x.shape == shape]
    else:
        return []
    quantizations = (x.quantization for x in (*operands, *layer.outputs))
    fits = all(x.shape[:-1] == shape[:-1] and not is_open(x.shape[-1]) for x in operands)
    return operands if fits and all(x.axis is None for x in quantizations if x) else []


def with_last_positions(
    signature: Signature, graph: Subgraph, names: Iterable[str]
) -> tuple[Signature, Subgraph]:
    """These outputs keep only the last position of the axis before their last.

    So does each layer that works on rows and serves only them, such as a language model's head.
    """
    positions = {name: position for position, name in enumerate(signature.outputs)}
    wanted = {positions[name] for name in names}
    for name in names:
        if (info := signature.outputs[name]).rank < 2 or name in signature.assemblies:
            raise InvalidArgumentException(f'last_position names "{name}", a {info} with none')
    whole = {x for position, x in enumerate(graph.outputs) if position not in wanted}
    narrowed: set[Layer] = set()
    for layer in reversed(graph.layers):
        if (operands := row_operands(layer)) and whole.isdisjoint(layer.outputs):
            narrowed.add(layer)
        whole.update(x for x in layer.inputs if layer not in narrowed or x not in operands)
    builder, lasts = Builder(), dict[Tensor, Tensor]()

    def last(x: Tensor) -> Tensor:
        if x not in lasts:
            axis, zeros = x.info.rank - 2, (0,) * x.info.rank
            begin, shape = with_size(zeros, axis, x.shape[axis] - 1), with_size(x.shape, axis, 1)
            cutting = layers.StridedSlice(begin, shape, (1,) * len(shape))
            lasts[x] = builder.add(cutting, x, name=f"last of {x.name}")
        return lasts[x]

    for layer in graph.layers:
        if layer in narrowed:
            operands = row_operands(layer)
            inputs = tuple(last(x) if x in operands else x for x in layer.inputs)
            for x in layer.outputs:
                shape = with_size(x.shape, x.info.rank - 2, 1)
                lasts[x] = Tensor(x.name, x.info.with_shape(shape))
            layer = Layer(layer.name, layer.descriptor, inputs, tuple(map(last, layer.outputs)))
        builder.layers.append(layer)
    outputs = tuple(last(x) if i in wanted else x for i, x in enumerate(graph.outputs))
    infos = {name: shown(x.info) for name, x in zip(signature.outputs, outputs)}
    return replace(signature, outputs=infos), Subgraph(tuple(builder.layers), graph.inputs, outputs)
