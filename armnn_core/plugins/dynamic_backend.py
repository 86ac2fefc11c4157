"""A plugin module, checked on entry."""

from types import ModuleType
from typing import Any

from ..backend import BackendVersion, IBackendInternal
from ..exceptions import BackendUnavailableException, InvalidArgumentException, RuntimeException
from .backend_id import UNKNOWN, BackendId
from .registry import Factory

_SYMBOLS = ("GetBackendId", "GetVersion", "BackendFactory")


class DynamicBackend:
    """The backend of a module that defines `GetBackendId`, `GetVersion` and `BackendFactory`."""

    def __init__(self, module: ModuleType) -> None:
        if module is None:
            raise InvalidArgumentException("DynamicBackend needs a plugin module, not None")
        self._module: ModuleType | None = module
        self._name = getattr(module, "__file__", None) or getattr(module, "__name__", "the plugin")
        for symbol in _SYMBOLS:
            if not callable(getattr(module, symbol, None)):
                raise RuntimeException(f"{self._name} does not define the function {symbol}")
        self._id = self._read_id()
        self._version = self._read_version()

    def get_backend_id(self) -> BackendId:
        return self._id

    def get_backend_version(self) -> BackendVersion:
        return self._version

    def get_backend(self) -> IBackendInternal:
        """A new instance of the backend."""
        return checked_backend(self._id, self._call("BackendFactory"))

    def get_environment(self) -> str | None:
        """What the optional `GetEnvironment` says of this machine, without opening a driver."""
        return (
            str(self._call("GetEnvironment")) if hasattr(self._module, "GetEnvironment") else None
        )

    def get_factory_function(self) -> Factory:
        return self.get_backend

    def close(self) -> None:
        """Let go of the module. Backends made so far keep working."""
        self._module = None

    def _read_id(self) -> BackendId:
        name = self._call("GetBackendId")
        if not isinstance(name, str) or name in ("", UNKNOWN):
            raise RuntimeException(f"GetBackendId of {self._name} gave the invalid id {name!r}")
        return BackendId(name)

    def _read_version(self) -> BackendVersion:
        match self._call("GetVersion"):
            case (int(major), int(minor)) if min(major, minor) >= 0:
                version = BackendVersion(int(major), int(minor))
            case other:
                raise RuntimeException(
                    f"GetVersion of {self._id} gave {other!r}, not (major, minor)"
                )
        api = IBackendInternal.get_api_version()
        if not version.is_compatible_with(api):
            stale = "armnn-core" if version > api else "the plugin"
            raise RuntimeException(
                f"backend {self._id} was written for backend API {version}, "
                f"but this armnn-core offers {api}; upgrade {stale}"
            )
        return version

    def _call(self, symbol: str) -> Any:
        if self._module is None:
            raise RuntimeException(f"the plugin of backend {self._id} has been closed")
        try:
            return getattr(self._module, symbol)()
        except BackendUnavailableException:
            raise
        except Exception as error:
            raise RuntimeException(f"{symbol} of {self._name} raised {error!r}") from error


def checked_backend(backend_id: BackendId, made: object) -> IBackendInternal:
    """What a factory made, if it is the backend that was promised."""
    if not isinstance(made, IBackendInternal):
        raise RuntimeException(
            f"the factory of {backend_id} gave {made!r}, not an IBackendInternal"
        )
    if made.get_id() != backend_id:
        raise RuntimeException(f"the factory of {backend_id} gave the backend {made.get_id()!r}")
    return made
