"""Making the other runtimes' names lead here.

The folder `shadows` has a module of each name. It goes first on `sys.path`, which `multiprocessing`
hands to its workers, so they follow their parent.
"""

import importlib
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

SHADOWS = Path(__file__).with_name("shadows")
# The releases whose interfaces are followed.
ONNXRUNTIME_VERSION = "1.32.0"
LITERT_VERSION = "2.4.1"
_VERSIONS = {
    "onnxruntime": ONNXRUNTIME_VERSION,
    "ai_edge_litert": LITERT_VERSION,
    "tflite_runtime": LITERT_VERSION,
}


def install() -> None:
    """Make `onnxruntime`, `tflite_runtime` and `ai_edge_litert` resolve to this package."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _VERSIONS and not _is_ours(module):
            del sys.modules[name]
            if name in _VERSIONS and module is not None:
                warnings.warn(
                    f"{name} was imported before armnn_compat.install(); "
                    "the modules that imported it keep the original",
                    stacklevel=2,
                )
    sys.path[:] = [str(SHADOWS), *(entry for entry in sys.path if entry != str(SHADOWS))]
    if _Distributions not in sys.meta_path:
        sys.meta_path.insert(0, _Distributions)


def alias(name: str, package: str) -> None:
    """Put `package` and its loaded submodules under `name`, so that each class exists once."""
    importlib.import_module(package)
    for loaded, module in list(sys.modules.items()):
        if f"{loaded}.".startswith(f"{package}."):
            sys.modules[name + loaded.removeprefix(package)] = module


def _is_ours(module: ModuleType | None) -> bool:
    return getattr(module, "__name__", "").startswith("armnn_compat.")


class _Distribution(importlib.metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {_VERSIONS[name]}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return SHADOWS / path


class _Distributions:
    """Libraries ask `importlib.metadata` for a runtime's version, to learn whether it is there."""

    @staticmethod
    def find_spec(*_: object) -> None:
        return None

    @staticmethod
    def find_distributions(
        context: importlib.metadata.DistributionFinder.Context,
    ) -> Iterator[_Distribution]:
        if (name := (context.name or "").lower().replace("-", "_")) in _VERSIONS:
            yield _Distribution(name)
