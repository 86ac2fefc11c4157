"""Making the other runtimes' names lead here.

The folder `shadows` has a module of each name. It goes first on `sys.path`, which `multiprocessing`
hands to its workers, so they follow their parent.
"""

import importlib
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

BACKENDS_VARIABLE = "ARMNN_COMPAT_BACKENDS"
SHADOWS = Path(__file__).with_name("shadows")
# The releases whose interfaces are followed.
ONNXRUNTIME_VERSION = "1.32.0"
LITERT_VERSION = "2.4.1"
_VERSIONS = {
    "onnxruntime": ONNXRUNTIME_VERSION,
    "ai_edge_litert": LITERT_VERSION,
    "tflite_runtime": LITERT_VERSION,
}
_TF_LITE = "tensorflow.lite.python.interpreter"
_LITERT_OPTIONS = "cpu_kernel_mode", "cpu_options", "gpu_options", "hardware_accelerator", "options"
# Modules that are imported only on demand, with ours for each.
_ON_DEMAND = {
    _TF_LITE: "armnn_compat.litert.interpreter",
    **{f"ai_edge_litert.{name}": "armnn_compat.litert.options" for name in _LITERT_OPTIONS},
    **{
        f"ai_edge_litert.{name}": f"armnn_compat.litert.{name}"
        for name in ("compiled_model", "environment", "tensor_buffer")
    },
}


def install() -> None:
    """Make `onnxruntime`, `tflite_runtime`, `ai_edge_litert` and `tf.lite.Interpreter` ours."""
    for name, module in list(sys.modules.items()):
        if (name.partition(".")[0] in _VERSIONS or name == _TF_LITE) and not _is_ours(name):
            del sys.modules[name]
            if name in (*_VERSIONS, _TF_LITE) and module is not None:
                warnings.warn(
                    f"{name} was imported before armnn_compat.install(); "
                    "the modules that imported it keep the original",
                    stacklevel=2,
                )
    sys.path[:] = [str(SHADOWS), *(entry for entry in sys.path if entry != str(SHADOWS))]
    _add_finder()


def alias(name: str, package: str) -> None:
    """Put `package` and its loaded submodules under `name`, so that each class exists once.

    Where the real package is installed, its folder supplies the submodules that ours lacks. So its
    tools, such as `onnxruntime.quantization`, import and then call our classes.
    """
    ours = importlib.import_module(package)
    for loaded, module in list(sys.modules.items()):
        if f"{loaded}.".startswith(f"{package}."):
            sys.modules[name + loaded.removeprefix(package)] = module
    ours.__path__ = list(dict.fromkeys([*ours.__path__, *real_folders(name)]))
    vars(ours)["__getattr__"] = partial(_submodule, ours)
    _add_finder()


def _submodule(ours: ModuleType, attribute: str) -> ModuleType:
    """`from onnxruntime import tools` would else import them again, under our package's name."""
    for name in (x for x in _VERSIONS if sys.modules.get(x) is ours):
        if attribute.isidentifier() and attribute[0] != "_" and find_spec(f"{name}.{attribute}"):
            return importlib.import_module(f"{name}.{attribute}")
    raise AttributeError(f"module {ours.__name__!r} has no attribute {attribute!r}")


def real_folders(name: str) -> Sequence[str]:
    """Those of the package that ours stands in for; none if it is not installed."""
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if entry != str(SHADOWS)])
    return list(spec.submodule_search_locations or ()) if spec else []


def _is_ours(name: str) -> bool:
    """Whether the module is ours, or a tool that was imported through our package."""
    owners = sys.modules.get(name), sys.modules.get(name.partition(".")[0])
    return any(getattr(x, "__name__", "").startswith("armnn_compat.") for x in owners)


def _add_finder() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """The finder and loader of `_ON_DEMAND`, which also says that the runtimes are installed."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _ON_DEMAND else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_ON_DEMAND[module.__name__])

    def find_distributions(self, context: Any) -> Iterator[object]:
        """Libraries ask `importlib.metadata` for a version, to learn whether a runtime is there."""
        if (name := (context.name or "").lower().replace("-", "_")) not in _VERSIONS:
            return
        from importlib.metadata import Distribution  # Slow to import, but the caller has done so.

        class Stated(Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {_VERSIONS[name]}\n"
                return text if filename == "METADATA" else None

            def locate_file(self, path: str | os.PathLike[str]) -> Path:
                return SHADOWS / path

        yield Stated()
