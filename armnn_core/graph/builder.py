"""Makes validated layers, for networks, passes and rewrites alike."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..exceptions import InvalidArgumentException, LayerValidationException
from ..layers.descriptor import Descriptor, require
from .subgraph import Layer
from .tensor import STRING, Quantization, Tensor, TensorInfo, alike, constant, is_narrow
from .weights import View


class Builder:
    """A growing list of layers. Those without a name of their own take `name`."""

    def __init__(self, name: str = "") -> None:
        self.layers: list[Layer] = []
        self._name = name
        self._inferred: dict[Hashable, tuple[Descriptor, tuple[TensorInfo, ...]]] = {}

    def add(
        self,
        descriptor: Descriptor,
        /,
        *inputs: Tensor | ArrayLike,
        name: str | None = None,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Add a layer with one output, and return that.

        Arrays among `inputs` become constants; plain numbers and lists take the dtype of the
        tensors beside them. The output has the input's type, unless `dtype` or `quantization`
        gives it another one that the layer can produce.
        """
        layer = self._make(descriptor, inputs, name, dtype, quantization)
        if len(layer.outputs) != 1:
            raise InvalidArgumentException(
                f"{layer} has {len(layer.outputs)} outputs: use add_many"
            )
        return self._append(layer)[0]

    def add_many(
        self, descriptor: Descriptor, /, *inputs: Tensor | ArrayLike, name: str | None = None
    ) -> tuple[Tensor, ...]:
        """As `add`, for a layer with any number of outputs."""
        return self._append(self._make(descriptor, inputs, name, None, None))

    def constant(
        self, data: ArrayLike, *, name: str = "", quantization: Quantization | None = None
    ) -> Tensor:
        """A constant. The array is copied, so that changing it later changes nothing."""
        array = np.asarray(data)
        if not View.find(array) or not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        return constant(array, quantization, name)

    def _append(self, layer: Layer) -> tuple[Tensor, ...]:
        self.layers.append(layer)
        return layer.outputs

    def _make(
        self,
        descriptor: Descriptor,
        operands: Sequence[Tensor | ArrayLike],
        name: str | None,
        dtype: DTypeLike | None,
        quantization: Quantization | None,
    ) -> Layer:
        layer_type = type(descriptor).__name__
        name = name or self._name or f"{layer_type}_{len(self.layers)}"
        inputs = tuple([x if type(x) is Tensor else self._as_tensor(x, operands) for x in operands])
        try:
            descriptor, infos = self._infer(descriptor, inputs, dtype, quantization)
        except LayerValidationException as error:
            raise LayerValidationException(f'{layer_type} "{name}": {error}') from None
        outputs = [Tensor(f"{name}:{i}" if i else name, info) for i, info in enumerate(infos)]
        return Layer(name, descriptor, inputs, tuple(outputs))

    def _infer(
        self,
        descriptor: Descriptor,
        inputs: Sequence[Tensor],
        dtype: DTypeLike | None,
        quantization: Quantization | None,
    ) -> tuple[Descriptor, tuple[TensorInfo, ...]]:
        """The blocks of a network repeat their layers, and each is validated once."""
        given = [tensor.info for tensor in inputs]
        # Only the text of a descriptor tells 0.0 from -0.0, and 1 from 1.0.
        key: Any = (
            descriptor,
            repr(getattr(descriptor, "__dict__", "")),
            dtype,
            quantization,
            *given,
        )
        try:
            return self._inferred[key]
        except TypeError:  # Such as the attributes of a StandIn.
            key = object()
        except KeyError:
            pass
        descriptor, infos = infer_outputs(descriptor, given)
        if dtype is not None or quantization is not None:
            infos = (_retyped(descriptor, infos[0], dtype, quantization), *infos[1:])
        self._inferred[key] = descriptor, infos
        return descriptor, infos

    def _as_tensor(
        self, operand: Tensor | ArrayLike, neighbours: Sequence[Tensor | ArrayLike]
    ) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        if isinstance(operand, np.ndarray | np.generic):
            return self.constant(operand)
        peers = [x.dtype for x in neighbours if isinstance(x, Tensor) and x.dtype != bool]
        return constant(np.array(operand, peers[0] if peers else np.float32))


def _retyped(
    descriptor: Descriptor,
    inferred: TensorInfo,
    dtype: DTypeLike | None,
    quantization: Quantization | None,
) -> TensorInfo:
    wanted = TensorInfo(inferred.shape, inferred.dtype if dtype is None else dtype, quantization)
    require(
        wanted == inferred or descriptor.can_produce(inferred, wanted),
        f"its output is {inferred} ({inferred.quantization}), "
        f"and cannot be {wanted} ({wanted.quantization})",
    )
    return wanted


def redirect(layers: Sequence[Layer], targets: dict[Tensor, Tensor]) -> list[Layer]:
    """`layers`, with each tensor of `targets` swapped for one of the same type."""
    assert all(alike(old.info, new.info) for old, new in targets.items()), targets
    return [
        Layer(
            layer.name,
            layer.descriptor,
            tuple([targets.get(tensor, tensor) for tensor in layer.inputs]),
            tuple([targets.get(tensor, tensor) for tensor in layer.outputs]),
        )
        if any(tensor in targets for tensor in layer.inputs + layer.outputs)
        else layer
        for layer in layers
    ]


def infer_outputs(
    descriptor: Descriptor, inputs: Sequence[TensorInfo]
) -> tuple[Descriptor, tuple[TensorInfo, ...]]:
    """Validate a layer, and return its resolved descriptor and the types of its outputs."""
    require(isinstance(descriptor, Descriptor), "that is not an instance of a layer type")
    _check_input_count(type(descriptor).infer, len(inputs))
    for position, info in enumerate(inputs):
        require(descriptor.takes_strings or info.dtype != STRING, "it takes no strings")
        if is_narrow(info.dtype):
            require(type(descriptor).__name__ == "Bitcast", f"only Bitcast takes {info}")
        if info.quantization and info.quantization.axis is not None:
            require(
                position in descriptor.per_axis_inputs, f"input {position} is quantized per axis"
            )
    try:
        descriptor = descriptor.resolve(inputs)
        outputs = descriptor.infer(*inputs)
    except (InvalidArgumentException, TypeError) as error:  # A field of the wrong kind.
        raise LayerValidationException(str(error)) from error
    return descriptor, outputs if isinstance(outputs, tuple) else (outputs,)


@cache
def _check_input_count(infer: Callable[..., object], count: int) -> None:
    signature = inspect.signature(infer)
    names = ", ".join(list(signature.parameters)[1:])
    try:
        signature.bind(None, *range(count))
    except TypeError:
        raise LayerValidationException(f"it takes the inputs ({names}), but has {count}") from None
