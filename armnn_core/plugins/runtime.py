"""The Runtime: it starts the backends, and loads networks onto them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from ..exceptions import InvalidArgumentException
from .device_spec import BackendReport, DeviceSpec
from .host import Host
from .options import CreationOptions

if TYPE_CHECKING:
    from ..compiler.planning.optimizer import OptimizedNetwork
    from ..runtime.loaded_network import LoadedNetwork


class Runtime:
    """Finds and starts the backends. No plugin can stop it: see `backend_reports` for each one."""

    def __init__(self, options: CreationOptions | None = None) -> None:
        self.options = options or CreationOptions()
        self._host = Host(self.options)
        self._host.start_all()
        self.device_spec: DeviceSpec = self._host

    @property
    def backend_reports(self) -> tuple[BackendReport, ...]:
        """Every plugin that was seen, in the order of discovery."""
        return tuple(self._host.reports)

    def load_network(self, optimized: OptimizedNetwork) -> LoadedNetwork:
        """Compile the subgraphs. The layers of one that is declined go to the next backend."""
        from ..compiler.planning.building import load_network
        from ..compiler.planning.optimizer import StagedNetwork

        if not isinstance(optimized, StagedNetwork):
            raise InvalidArgumentException(
                f"load_network takes the result of optimize(), not {type(optimized).__name__}"
            )
        loaded = load_network(optimized, self._host)
        self._host.outlive(loaded)
        return loaded

    def close(self) -> None:
        """Close the loaded networks and the backends' contexts. Other Runtimes are not affected."""
        self._host.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
