"""One subgraph of a file, with its tensors by the file's own indices."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from armnn_core import ArmnnException, InvalidArgumentException, Limits, Model
from armnn_core.compiler.parsing import Array, ModelSource, ParseOptions, Shape
from armnn_tflite.protocol import ModelFile, Signature, TensorRecord, declared_tensor, read_source

from ..backends import Target
from .details import Details, scalar_type, tensor_details


class _Loan:
    """The base of a view that the program holds. It lives as long as any slice of that view."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__


class Subgraph:
    """It loads its model on the first `allocate`, when the inputs' shapes are known."""

    def __init__(
        self,
        file: ModelFile,
        number: int,
        signature: tuple[str, Signature] | None,
        target: Target,
        *,
        keeps_all_tensors: bool,
    ) -> None:
        self.graph = graph = file.graph(number)
        self._file, self._signature, self._target = file, signature, target
        self._inputs = list(dict.fromkeys(graph.inputs))
        computed = [index for operator in graph.operators for index in operator.outputs]
        self._kept = computed if keeps_all_tensors else []
        self._source: ModelSource | None = None
        self._model: Model | None = None
        self._results: dict[int, str] = {}  # The model's name for each tensor that it gives.
        self._shapes = {index: graph.tensors[index].shape for index in self._inputs}
        self._values: dict[int, Array] = {}
        self._allocated = False
        self._loans: weakref.WeakSet[_Loan] = weakref.WeakSet()

    def details(self, index: int) -> Details:
        record = self._record(index)
        if index in self._shapes:
            return tensor_details(record, index, self._shapes[index])
        if self._allocated and index in self._results:
            return tensor_details(record, index, self._value(index).shape)
        return tensor_details(record, index, record.shape)

    def resize(self, index: int, sizes: Sequence[int], *, strict: bool = False) -> None:
        record, shape = self._record(index), tuple(map(int, sizes))
        if index not in self._shapes:
            return  # Some programs resize outputs too, which follow from the inputs anyway.
        fixed = [axis for axis in range(len(record.shape)) if axis not in record.open_axes]
        if strict and (
            len(shape) != len(record.shape) or any(shape[i] != record.shape[i] for i in fixed)
        ):
            raise RuntimeError(
                f'"{record.name}" cannot become {shape}: with strict=True, only the axes '
                f"{list(record.open_axes)} of {record.shape} may change"
            )
        if shape != self._shapes[index]:
            self._shapes[index], self._allocated = shape, False

    def allocate(self) -> None:
        if self._allocated:
            return
        self._require_no_loans()
        kept, self._values = self._values, {}
        for index, shape in self._shapes.items():
            fits = index in kept and kept[index].shape == shape
            self._values[index] = kept[index] if fits else self._zeros(index, shape)
        try:
            if self._model is None or not self._fits(self._model):
                self._load()
                with suppress(InvalidArgumentException):  # Such a fault is in the inputs' values.
                    self._result_shapes()
            self.reset_variables()
        except ArmnnException as error:
            raise RuntimeError(str(error)) from error
        self._allocated = True

    def invoke(self) -> None:
        if not (self._allocated and self._model):
            raise RuntimeError("the model is not ready; call allocate_tensors() first")
        self._require_no_loans()
        try:
            self._values |= self._run(self._model.run)
        except ArmnnException as error:
            raise RuntimeError(str(error)) from error

    def reset_variables(self) -> None:
        if self._model:
            self._model.reset_state()

    def write(self, index: int, value: Any) -> None:
        record, array = self._record(index), np.asarray(value)
        if index not in (*self._inputs, *self.graph.outputs):
            raise ValueError(f'only inputs can be set, and "{record.name}" is none')
        buffer = self._value(index)
        if (array.dtype, array.shape) != (buffer.dtype, buffer.shape):
            raise ValueError(
                f'tensor {index}, "{record.name}", takes {buffer.dtype} of shape {buffer.shape}, '
                f"not {array.dtype} of shape {array.shape}"
            )
        buffer[...] = array

    def read(self, index: int) -> Array:
        return self._value(index).copy()

    def lend(self, index: int) -> Array:
        loan = _Loan(self._value(index))
        self._loans.add(loan)
        return np.asarray(loan)

    def _require_no_loans(self) -> None:
        if self._loans:
            raise RuntimeError(
                "an array from tensor() is still in use; keep only the function that tensor() "
                "returns, or copy the array"
            )

    def _record(self, index: int) -> TensorRecord:
        if not 0 <= index < len(self.graph.tensors):
            raise ValueError(f"there is no tensor {index}; the graph has {len(self.graph.tensors)}")
        return self.graph.tensors[index]

    def _value(self, index: int) -> Array:
        record = self._record(index)
        if (
            record.buffer is not None
            and (data := declared_tensor(record, Limits()).data) is not None
        ):
            return data
        if not self._allocated:
            raise ValueError(f'"{record.name}" has no memory; call allocate_tensors() first')
        if index not in self._values and index in self._results:
            self._values |= self._blank_results()
        if index not in self._values:
            raise ValueError(
                f'"{record.name}" is not kept; ask for experimental_preserve_all_tensors=True'
            )
        return self._values[index]

    def _zeros(self, index: int, shape: Shape) -> Array:
        return np.zeros(shape, scalar_type(self.graph.tensors[index]))

    def _blank_results(self) -> dict[int, Array]:
        """Zeros in the shapes that the first `invoke` will give."""
        shapes = {index: self.graph.tensors[index].shape for index in self._results}
        with suppress(ArmnnException):  # Until the inputs are set, their values may be invalid.
            shapes = self._result_shapes() or shapes
        return {i: self._zeros(i, shape) for i, shape in shapes.items() if i not in self._shapes}

    def _result_shapes(self) -> dict[int, Shape] | None:
        """None if the inputs, and so the results, have the shapes that the file states."""
        assert self._model
        if all(None not in info.shape for info in self._model.inputs.values()):
            shapes = {i: self._model.outputs[name].shape for i, name in self._results.items()}
            if all(None not in shape for shape in shapes.values()):
                return shapes
        if all(shape == self.graph.tensors[i].shape for i, shape in self._shapes.items()):
            return None
        with self._model.session() as trial:
            return {index: array.shape for index, array in self._run(trial.run).items()}

    def _run(self, run: Callable[..., dict[str, Array]]) -> dict[int, Array]:
        outputs = run(*(self._values[index] for index in self._inputs))
        return {index: outputs[name] for index, name in self._results.items()}

    def _fits(self, model: Model) -> bool:
        return all(
            len(shape) == info.rank and all(x in (None, y) for x, y in zip(info.shape, shape))
            for info, shape in zip(model.inputs.values(), self._shapes.values())
        )

    def _load(self) -> None:
        """The first model takes resized axes as fixed. If they change again, they become open."""
        source = self._source = self._source or self._read()
        before = self._model.inputs if self._model else source.inputs
        shapes = {}
        for (name, info), shape in zip(before.items(), self._shapes.values()):
            axes = zip(info.shape if info.rank == len(shape) else shape, shape)
            shapes[name] = [
                None if old is None or (old != new and self._model) else new for old, new in axes
            ]
        model = self._target.load(source, input_shapes=shapes)
        if self._model:
            self._model.close()
        self._model = model

    def _read(self) -> ModelSource:
        key, signature = self._signature or (None, None)
        indices = [*self.graph.outputs, *self._kept]
        self._results = {index: self.graph.tensors[index].name for index in indices}
        wanted = tuple(self._results.values()) if self._kept else None
        source = read_source(self._file, ParseOptions(outputs=wanted, signature=key))
        if signature and not self._kept:
            named = signature.outputs.items()
            self._results |= {index: name for name, index in named if name in source.outputs}
        return source
