"""Where plugins are found: loose files first, then entry points."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from importlib_metadata import EntryPoint, entry_points

from ..exceptions import RuntimeException

PATH_VARIABLE = "ARMNN_DYNAMIC_BACKENDS_PATH"


class Candidate(NamedTuple):
    """A plugin that has not been imported yet. Its `name` stands in until it has told its id."""

    name: str
    origin: Callable[[], str]
    """Reading a distribution's name and version takes several milliseconds."""
    load: Callable[[], ModuleType]


def discover(search_path: str | None) -> Iterator[Candidate]:
    """All plugins, in the order in which they claim ids. `search_path` replaces the variable."""
    entries = os.environ.get(PATH_VARIABLE, "") if search_path is None else search_path
    files = (file for entry in entries.split(os.pathsep) if entry for file in _files(entry))
    for file in dict.fromkeys(files):
        yield Candidate(file.stem, partial(str, file), partial(_import_file, file))
    for point in sorted(entry_points(group="armnn.backends"), key=lambda point: point.name):
        yield Candidate(point.name, partial(_origin, point), point.load)


def _origin(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.value


def _files(entry: str) -> list[Path]:
    is_folder = os.path.isdir(entry)  # noqa: PTH112 (Path.is_dir raises for unreadable paths)
    found = sorted(Path(entry).glob("*_backend.py")) if is_folder else [Path(entry)]
    return [Path(os.path.realpath(file)) for file in found]


def _import_file(file: Path) -> ModuleType:
    name = f"_armnn_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:16]}"
    spec = importlib.util.spec_from_file_location(name, file) if file.suffix == ".py" else None
    if spec is None or spec.loader is None or not file.is_file():
        raise RuntimeException(f"{file} is neither a folder nor a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
