"""A network that is ready to run, for one set of input shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ..compiler.planning.program import Program
from ..graph.signature import Ports
from ..graph.tensor import Array, Shape
from .execution import Executor
from .profiling import Profile
from .sessions import Callers


@dataclass
class _OneProgram:
    programs: list[Program]
    deciding = ()

    def find(self, *_: Mapping[str, Shape] | Mapping[str, Array]) -> tuple[Program, dict[Any, int]]:
        return self.programs[0], {}

    def close(self) -> None:
        while self.programs:
            self.programs.pop().close()


class LoadedNetwork:
    """Runs a network for one set of input shapes. Each run starts from the initial state."""

    def __init__(self, program: Program) -> None:
        signature = program.signature
        self.placement = tuple(program.placement({}))
        self.inputs, self.outputs = signature.inputs, signature.shown_outputs
        ports = Ports(signature.inputs, signature.aliases)
        self._callers = Callers("network", _OneProgram([program]), ports, feedback=None)
        shapes = {name: info.shape for name, info in self.inputs.items()}
        self._callers.call(self._callers.main, Executor.prepare, shapes, {})

    def run(self, *inputs: Any) -> dict[str, Array]:
        """Arrays in input order, or one dict by name, give a dict of fresh arrays."""
        return self._callers.call(self._callers.free(), Executor.run, inputs, None)

    def profile(self, *inputs: Any) -> Profile:
        """Do what `run` does, and time the layers."""
        return self._callers.profile(self._callers.free(), inputs)

    def close(self) -> None:
        """Wait for the runs in progress, and release the workloads."""
        self._callers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
