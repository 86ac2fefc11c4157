"""Resource variables. One that is read before it is assigned becomes state of the network."""

from collections.abc import Mapping

from armnn_core import ParseException, Tensor, TensorInfo, layers
from armnn_core.compiler.parsing import FoldingNetwork, require_equal


class Variables:
    """`types` are those that the file gives each variable where it is first used."""

    def __init__(self, network: FoldingNetwork, types: Mapping[str, TensorInfo]) -> None:
        self._network, self._types = network, types
        self._initial: dict[str, Tensor] = {}
        self._states: dict[str, Tensor] = {}
        self.values: dict[str, Tensor] = {}
        """At the operator that is being lowered."""

    def initialize(self, name: str, value: Tensor) -> None:
        if name in self.values:
            raise ParseException(f'variable "{name}" is initialized after its first use')
        if not value.is_constant:
            raise ParseException(f'the first value of variable "{name}" is not a constant')
        self._initial[name] = value

    def read(self, name: str) -> Tensor:
        """Without a first value, a variable starts as zeros."""
        if name not in self.values:
            if (first := self._initial.get(name)) and first.data is not None:
                state = self._network.state(name, first.data, quantization=first.quantization)
            else:
                state = self._network.blank_state(name, self._types[name])
            self.values[name] = self._states[name] = state
        return self.values[name]

    def keep(self) -> None:
        """Leave the last values for the next run."""
        for name, state in self._states.items():
            value = self.values[name]
            problem = (
                f'variable "{name}" is {state.info}, and cannot be {value.info} in the next run'
            )
            require_equal(value.shape, state.shape, problem)
            if value.dtype != state.dtype:
                raise ParseException(problem)
            if value.info != state.info:
                value = self._network.add(layers.Bitcast(state.info), value, name=name)
            self._network.update_state(name, value)
