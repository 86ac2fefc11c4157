"""The entry points of the installed distributions.

Importing and asking `importlib.metadata` takes longer than loading a compiled model. So metadata in
plain folders is read here, and that module is left with archives and importers of other kinds.
"""

import importlib
import os
import sys
from collections.abc import Iterator
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple


class EntryPoint(NamedTuple):
    name: str
    value: str
    origin: str
    """The name and version of its distribution."""

    def load(self) -> Any:
        module, _, attributes = self.value.partition("[")[0].partition(":")
        path = attributes.replace(".", " ").split()
        return reduce(getattr, path, importlib.import_module(module.strip()))


def entry_points(group: str) -> list[EntryPoint]:
    """Of two distributions with one name, the first on `sys.path` counts."""
    if _has_only_folders():
        return [point for folder in _distributions() for point in _declared(folder, group)]
    from importlib import metadata

    return [
        EntryPoint(x.name, x.value, f"{x.dist.name} {x.dist.version}" if x.dist else x.value)
        for x in metadata.entry_points(group=group)
    ]


def _has_only_folders() -> bool:
    finders = [x for x in sys.meta_path if hasattr(x, "find_distributions")]
    packed = (os.path.isfile(x) or str(x).endswith(".egg") for x in sys.path)  # noqa: PTH113
    return finders == [PathFinder] and not any(packed)


def _distributions() -> Iterator[str]:
    """Their folders of metadata, which are named as in `armnn_core-1.0.dist-info`."""
    seen = set()
    for entry in sys.path:
        try:
            children = os.listdir(entry or ".")  # noqa: PTH208
        except OSError:
            continue
        for child in children:
            stem, _, suffix = child.lower().rpartition(".")
            name = stem.partition("-")[0].replace(".", "_")
            if suffix in ("dist-info", "egg-info") and name not in seen:
                seen.add(name)
                yield os.path.join(entry, child)  # noqa: PTH118


def _declared(folder: str, group: str) -> Iterator[EntryPoint]:
    section = None
    for line in map(str.strip, _lines(folder, "entry_points.txt")):
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif section == group and "=" in line and not line.startswith("#"):
            name, _, value = line.partition("=")
            yield EntryPoint(name.strip(), value.strip(), _origin(folder) or value.strip())


def _origin(folder: str) -> str:
    lines = _lines(folder, "METADATA") or _lines(folder, "PKG-INFO")
    headers = {key.lower(): x.strip() for key, _, x in (y.partition(":") for y in reversed(lines))}
    return " ".join(headers[key] for key in ("name", "version") if key in headers)


def _lines(folder: str, file: str) -> list[str]:
    try:
        return Path(folder, file).read_text("utf-8", "replace").splitlines()
    except OSError:
        return []
