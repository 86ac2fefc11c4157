"""The Runtime: it starts the backends, and loads networks onto them."""

from typing import Self

from ..compiler.planning.optimizer import OptimizedNetwork, Outline
from ..compiler.planning.program import Program
from ..exceptions import InvalidArgumentException
from ..plugins.device_spec import BackendReport, DeviceSpec
from ..plugins.host import Host
from ..plugins.options import CreationOptions
from .loaded_network import LoadedNetwork


class Runtime:
    """Finds and starts the backends. No plugin can stop it: see `backend_reports` for each one."""

    def __init__(self, options: CreationOptions | None = None) -> None:
        self.options = options or CreationOptions()
        self._host = Host(self.options)
        self.device_spec: DeviceSpec = self._host

    @property
    def backend_reports(self) -> tuple[BackendReport, ...]:
        """Every plugin that was seen, in the order of discovery."""
        return tuple(self._host.reports)

    def load_network(self, optimized: OptimizedNetwork) -> LoadedNetwork:
        """Compile the subgraphs. The layers of one that is declined go to the next backend."""
        if not isinstance(optimized, Outline):
            raise InvalidArgumentException(
                f"load_network takes the result of optimize(), not {type(optimized).__name__}"
            )
        loaded = LoadedNetwork(Program(optimized.on(self._host), {}))
        self._host.outlive(loaded)
        return loaded

    def close(self) -> None:
        """Close the loaded networks and the backends' contexts. Other Runtimes are not affected."""
        self._host.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
