"""One subgraph of a file, with its tensors by the file's own indices."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_core import ArmnnException

from ..files import Array, Shape
from .description import Details, Graph, Tensor, VariableUses
from .loaded import Loaded

if TYPE_CHECKING:
    from .subgraphs import Subgraphs

_WITHOUT_VALUES = ("RESOURCE", "VARIANT")
_MAY_USE_VARIABLES = ("VAR_HANDLE", "RANDOM_", "CALL_ONCE", "IF", "STABLEHLO_COMPOSITE", "WHILE")
_encoded = np.vectorize(lambda x: x.encode(errors="surrogateescape"), [object])
_decoded = np.vectorize(
    lambda x: x.decode(errors="surrogateescape") if isinstance(x, bytes) else str(x), [object]
)


class _Loan:
    """The base of a view that the program holds. It lives as long as any slice of that view."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__


class Subgraph:
    """It loads its model on the first `allocate`, when the inputs' shapes are known."""

    def __init__(self, owner: "Subgraphs", number: int, graph: Graph) -> None:
        self.graph, self._number = graph, number
        self._owner: Subgraphs = weakref.proxy(owner)
        computed = [index for operator in graph.operators for index in operator.outputs]
        kept = [i for i in computed if graph.tensors[i].type not in _WITHOUT_VALUES]
        results = (*graph.outputs, *kept) if owner.keeps_all_tensors else graph.outputs
        self._results = {index: graph.tensors[index].key for index in results}
        self._shapes = {index: graph.tensors[index].shape for index in graph.inputs}
        self._values: dict[int, Array] = {}
        self._allocated = False
        self._loans: weakref.WeakSet[_Loan] = weakref.WeakSet()

    def details(self, index: int, *, compresses: bool = False) -> Details:
        return self.tensor(index).details(index, self.shape(index), compresses=compresses)

    def shape(self, index: int) -> Shape:
        if index in self._shapes:
            return self._shapes[index]
        tensor = self.tensor(index)
        is_computed = self._allocated and index in self._results and not tensor.is_constant
        return self._value(index).shape if is_computed else tensor.shape

    def tensor(self, index: int) -> Tensor:
        if not 0 <= index < len(self.graph.tensors):
            raise ValueError(f"there is no tensor {index}; the graph has {len(self.graph.tensors)}")
        return self.graph.tensors[index]

    def resize(self, index: int, sizes: Sequence[int], *, strict: bool = False) -> None:
        if np.ndim(sizes) != 1:
            raise ValueError(f"a shape is a list of sizes, not {sizes}")
        shape = tuple(map(int, sizes))
        if not 0 <= index < len(self.graph.tensors) or min(shape, default=0) < 0:
            raise RuntimeError(f"tensor {index} cannot have the shape {shape}")
        if index not in self._shapes:
            return  # Some programs resize outputs too, which follow from the inputs anyway.
        tensor, before = self.graph.tensors[index], self._shapes[index]
        stated = tensor.shape if tensor.open_axes else before
        fixed = [axis for axis in range(len(stated)) if axis not in tensor.open_axes]
        has_rank = len(shape) == len(stated) == len(before)
        if strict and (not has_rank or any(shape[i] != stated[i] for i in fixed)):
            raise RuntimeError(
                f'"{tensor.name}" cannot become {shape}: with strict=True, only the axes '
                f"{list(tensor.open_axes)} of {stated} may change"
            )
        if shape != before:
            self._shapes[index], self._allocated = shape, False

    def allocate(self) -> None:
        if self._allocated:
            return
        self.require_no_loans()
        kept, self._values = self._values, {}
        for index, shape in self._shapes.items():
            fits = index in kept and kept[index].shape == shape
            self._values[index] = kept[index] if fits else _blank(self.tensor(index), shape)
        try:
            self._loaded.prepare(self._inputs())
        except (ArmnnException, ValueError) as error:
            raise RuntimeError(str(error)) from error
        self._loaded.reset_state()
        self._allocated = True

    def invoke(self) -> None:
        if self._allocated and self._uses.initializers:
            self._owner.variables = self._owner.initialized(self._uses.initializers)
        self._owner.variables |= self.compute()

    def compute(self) -> dict[str, Array]:
        """Run once, and give the resource variables' new values."""
        if not self._allocated:
            raise RuntimeError("the model is not ready; call allocate_tensors() first")
        self.require_no_loans()
        try:
            outputs = self._loaded.run(self._inputs())
        except ArmnnException as error:
            raise RuntimeError(str(error)) from error
        for index, key in self._results.items():
            self._values[index] = outputs[key]
        return {name: outputs[tensor.key] for name, tensor in self._uses.writes.items()}

    def reset_variable_tensors(self) -> None:
        """As in LiteRT, resource variables keep their values."""
        if self._allocated:
            self._loaded.reset_state()

    def write(self, index: int, value: Any) -> None:
        tensor, array = self.tensor(index), np.asarray(value)
        is_result = index in self._results and not tensor.is_constant
        if not (index in self._shapes or is_result or tensor.is_variable):
            raise ValueError(
                f'only inputs and variables can be set, and "{tensor.name}" is neither'
            )
        if tensor.type == "STRING" and array.dtype.kind in "SUO":
            array = _decoded(array)
        buffer = self._value(index)
        if (array.dtype, array.shape) != (buffer.dtype, buffer.shape):
            raise ValueError(
                f'tensor {index}, "{tensor.name}", takes {buffer.dtype} of shape {buffer.shape}, '
                f"not {array.dtype} of shape {array.shape}"
            )
        buffer[...] = array
        if tensor.is_variable and tensor.key in (state := self._variable_tensors()):
            self._loaded.set_state(state | {tensor.key: array})

    def read(self, index: int) -> Any:
        """A copy. LiteRT gives a NumPy scalar for a tensor of rank 0, and strings as bytes."""
        array = self._value(index)
        return _encoded(array) if array.dtype.hasobject else array.copy()[()]

    def lend(self, index: int) -> Any:
        if not (array := self._value(index)).ndim or array.dtype.hasobject:
            return self.read(index)
        if self.tensor(index).is_variable and index not in self._values:
            array.flags.writeable = False  # It is a copy, so only `write` can change the tensor.
        loan = _Loan(array)
        self._loans.add(loan)
        return np.asarray(loan)

    def require_no_loans(self) -> None:
        if self._loans:
            raise RuntimeError(
                "an array from tensor() is still in use; keep only the function that tensor() "
                "returns, or copy the array"
            )

    @cached_property
    def _uses(self) -> VariableUses:
        if any(x.name.startswith(_MAY_USE_VARIABLES) for x in self.graph.operators):
            return self._owner.describe("variable_uses", self._number)
        return VariableUses({}, {}, {})

    @cached_property
    def _loaded(self) -> Loaded:
        inputs = [*map(self.tensor, self._shapes), *self._uses.reads.values()]
        outputs = [*self._results.values(), *(x.key for x in self._uses.writes.values())]
        return Loaded(self._owner, self._number, inputs, outputs)

    @cached_property
    def _constants(self) -> Callable[[int], Array]:
        from .reading import constants

        return constants(self._owner.file, self._number)

    def _inputs(self) -> list[Array]:
        """Those of the graph, and then the variables. One that has no value yet reads as zeros."""
        inputs = [self._values[index] for index in self._shapes]
        if reads := self._uses.reads:
            values = self._owner.initialized(self._uses.initializers)
            inputs += [values[x] if x in values else _blank(y, y.shape) for x, y in reads.items()]
        return inputs

    def _value(self, index: int) -> Array:
        if self._allocated and index in self._values:
            return self._values[index]
        if (tensor := self.tensor(index)).is_variable and self._allocated:
            return self._variable_tensors().get(tensor.key, self._first_value(index, tensor.shape))
        if tensor.is_constant:
            try:
                return self._constants(index)
            except ArmnnException as error:
                raise ValueError(str(error)) from error
        if not self._allocated:
            raise ValueError(f'"{tensor.name}" has no memory; call allocate_tensors() first')
        if index not in self._results:
            raise ValueError(
                f'"{tensor.name}" is not kept; ask for experimental_preserve_all_tensors=True'
            )
        self._values = self._blank_results() | self._values
        return self._values[index]

    def _variable_tensors(self) -> dict[str, Array]:
        indices = {x.key: index for index, x in enumerate(self.graph.tensors)}
        try:
            return self._loaded.state(
                self._inputs(), lambda key, shape: self._first_value(indices[key], shape)
            )
        except ArmnnException as error:
            raise RuntimeError(str(error)) from error

    def _first_value(self, index: int, shape: Shape) -> Array:
        """That of a variable tensor: the file's, or else the number that stands for 0."""
        if (tensor := self.tensor(index)).is_constant and shape == tensor.shape:
            return self._constants(index).copy()
        return np.full(shape, tensor.details(index, shape)["quantization"][1], tensor.scalar_type)

    def _blank_results(self) -> dict[int, Array]:
        """Zeros in the shapes that the first `invoke` will give."""
        shapes: dict[str, Shape] = {}
        with suppress(ArmnnException):  # Until the inputs are set, their values may be invalid.
            shapes = self._loaded.result_shapes(self._inputs())
        tensors = {i: x for i in self._results if not (x := self.tensor(i)).is_constant}
        return {i: _blank(x, shapes.get(x.key, x.shape)) for i, x in tensors.items()}


def _blank(tensor: Tensor, shape: Shape) -> Array:
    if tensor.type == "STRING":
        return np.full(shape, "", object)
    return np.zeros(shape, tensor.scalar_type)
