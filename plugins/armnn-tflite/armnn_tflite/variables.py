"""Resource variables. One that is read before it is assigned becomes state of the network."""

from collections.abc import Mapping

from armnn_core import ParseException, Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import FoldingNetwork, require_equal


class Variables:
    def __init__(self, network: FoldingNetwork, types: Mapping[str, TensorInfo]) -> None:
        self._network = network
        self._states: dict[str, Tensor] = {}
        self.initial = {name: Tensor(name, info) for name, info in types.items()}
        """What each starts as: the values of a constant, or else zeros of the tensor's type."""
        self.values: dict[str, Tensor] = {}
        """At the operator that is being lowered."""

    def is_used(self, name: str) -> bool:
        return name in self.values or name in self._states

    def read(self, name: str) -> Tensor:
        if not self.is_used(name):
            first = self.initial[name]
            self._states[name] = (
                self._network.blank_state(name, first.info)
                if first.data is None
                else self._network.state(name, first.data, quantization=first.quantization)
            )
        return self.values[name] if name in self.values else self._states[name]

    def keep(self) -> None:
        """Leave the last values for the next run."""
        for name, state in self._states.items():
            value = self.read(name)
            problem = (
                f'variable "{name}" is {state.info}, and cannot be {value.info} in the next run'
            )
            require_equal(value.shape, state.shape, problem)
            if value.dtype != state.dtype:
                raise ParseException(problem)
            if value.info != state.info:
                value = self._network.add(layers.Bitcast(state.info), value, name=name)
            self._network.update_state(name, value)
