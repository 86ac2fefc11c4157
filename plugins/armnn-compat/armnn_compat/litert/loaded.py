"""The Model behind a subgraph, which is loaded again when its inputs' shapes no longer fit.

The first one takes the sizes that a program has chosen as fixed, since most programs resize once.
An axis that changes again becomes open.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from armnn_core import InvalidArgumentException

from ..files import Array, Shape
from .description import Tensor

if TYPE_CHECKING:
    from armnn_core import Model

    from .subgraphs import Subgraphs


class Loaded:
    def __init__(
        self, owner: "Subgraphs", number: int, inputs: Sequence[Tensor], outputs: Sequence[str]
    ) -> None:
        self._owner, self._number, self._inputs, self._outputs = owner, number, inputs, outputs
        self._model: Model | None = None
        self._prepared: list[Shape] | None = None

    def prepare(self, arrays: Sequence[Array]) -> "Model":
        """Be ready for inputs of these shapes, or raise if the graph cannot have them."""
        shapes = [array.shape for array in arrays]
        if self._model is None or (shapes != self._prepared and not _fits(self._model, shapes)):
            self._model = self._load(shapes)
            with suppress(InvalidArgumentException):  # Such a fault is in the inputs' values.
                self.result_shapes(arrays)
        self._prepared = shapes
        return self._model

    def run(self, arrays: Sequence[Array]) -> dict[str, Array]:
        return self.prepare(arrays).run(*arrays)

    def state(
        self, arrays: Sequence[Array], first: Callable[[str, Shape], Array]
    ) -> dict[str, Array]:
        """Copies of the variable tensors that results depend on, by their keys.

        Until a run has sized them, a trial does so, and `first` gives their values.
        """
        if known := (model := self.prepare(arrays)).state:
            return known
        with model.session() as trial:
            trial.run(*arrays)
            return {key: first(key, array.shape) for key, array in trial.state.items()}

    def set_state(self, values: dict[str, Array]) -> None:
        assert self._model
        self._model.state = values

    def reset_state(self) -> None:
        if self._model:
            self._model.reset_state()

    def result_shapes(self, arrays: Sequence[Array]) -> dict[str, Shape]:
        """Nothing if the inputs, and so the results, have the shapes that the file states."""
        assert self._model
        if all(
            None not in x.shape
            for x in (*self._model.inputs.values(), *self._model.outputs.values())
        ):
            return {key: info.shape for key, info in self._model.outputs.items()}
        if all(array.shape == tensor.shape for array, tensor in zip(arrays, self._inputs)):
            return {}
        with self._model.session() as trial:
            return {key: array.shape for key, array in trial.run(*arrays).items()}

    def _load(self, shapes: Sequence[Shape]) -> "Model":
        wanted = {}
        for tensor, shape in zip(self._inputs, shapes):
            before = self._model.inputs[tensor.key].shape if self._model else shape
            opened = tensor.open_axes if len(shape) == len(tensor.shape) else ()
            wanted[tensor.key] = [
                None if axis in opened or old != new else new
                for axis, (old, new) in enumerate(
                    zip(before if len(before) == len(shape) else shape, shape)
                )
            ]
        model = self._owner.target.load(
            self._owner.file,
            input_shapes=wanted,
            outputs=self._outputs,
            parser_options={"subgraph": self._number},
        )
        if self._model:
            self._model.close()
        return model


def _fits(model: "Model", shapes: Sequence[Shape]) -> bool:
    return all(
        len(shape) == info.rank and all(x in (None, y) for x, y in zip(info.shape, shape))
        for info, shape in zip(model.inputs.values(), shapes)
    )
