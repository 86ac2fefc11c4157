"""A network that is ready to run, for one set of input shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from ..graph.tensor import Array
from .dispatcher import Dispatcher
from .model import Model

if TYPE_CHECKING:
    from .profiling import Profile


class LoadedNetwork:
    """Runs a network for one set of input shapes. Each run starts from the initial state."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._model = Model(dispatcher, keeps_state=False)
        self.inputs, self.outputs = self._model.inputs, self._model.outputs
        self.placement = self._model.placement

    def run(self, *inputs: Any) -> dict[str, Array]:
        """Arrays in input order, or one dict by name, give a dict of fresh arrays."""
        return self._model.run(*inputs)

    def profile(self, *inputs: Any) -> Profile:
        """Do what `run` does, and time the layers."""
        return self._model.profile(*inputs)

    def close(self) -> None:
        """Wait for the runs in progress, and release the workloads."""
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
