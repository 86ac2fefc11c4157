"""Backend factories by id."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ..backend import BackendVersion, IBackendInternal
from ..exceptions import InvalidArgumentException
from .backend_id import BackendId, BackendName

Factory: TypeAlias = Callable[[], IBackendInternal]


class BackendRegistry:
    """Factories in the order of their registration."""

    def __init__(self) -> None:
        self._factories: dict[BackendId, Factory] = {}
        self._versions: dict[BackendId, BackendVersion] = {}

    @staticmethod
    def instance() -> BackendRegistry:
        """The registry for backends registered from code. Each new Runtime starts from a copy."""
        return _PROCESS_REGISTRY

    def register(
        self, id: BackendName, factory: Factory, *, version: tuple[int, int] = (1, 0)
    ) -> None:
        """`version` is the backend API that the backend was written for, as from `GetVersion`."""
        if BackendId(id) in self._factories:
            raise InvalidArgumentException(f"{id} already registered as backend")
        if not callable(factory):
            raise InvalidArgumentException(f"the factory of {id} is not callable: {factory!r}")
        written_for, api = BackendVersion(*version), IBackendInternal.get_api_version()
        if not written_for.is_compatible_with(api):
            raise InvalidArgumentException(
                f"{id} was written for backend API {written_for}, but this armnn-core offers {api}"
            )
        self._factories[BackendId(id)], self._versions[BackendId(id)] = factory, written_for

    def get_factory(self, id: BackendName) -> Factory:
        if BackendId(id) not in self._factories:
            raise InvalidArgumentException(f"{id} has no backend factory registered")
        return self._factories[BackendId(id)]

    def get_version(self, id: BackendName) -> BackendVersion:
        self.get_factory(id)
        return self._versions[BackendId(id)]

    def get_backend_ids(self) -> list[BackendId]:
        return list(self._factories)

    def deregister(self, id: BackendName) -> None:
        self.get_factory(id)
        del self._factories[BackendId(id)]

    def __len__(self) -> int:
        return len(self._factories)


_PROCESS_REGISTRY = BackendRegistry()
