"""What a cache entry must agree with: the model's content, and the code that made the entry."""

import hashlib
import importlib.util
import io
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from ..plugins.backend_id import BackendId
from ..plugins.host import StartedBackend


@cache
def code_digest(module: str) -> str:
    """Of the sources of a module's top package, unimported: its version may hide a change."""
    top = module.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None) or importlib.util.find_spec(top)
    if spec is None or spec.origin is None:
        return ""
    folders = spec.submodule_search_locations
    files = [file for folder in folders or () for file in _sources_in(folder)]
    digest = hashlib.sha256()
    for file in sorted(files) if folders else [spec.origin]:
        with io.FileIO(file) as source:
            digest.update(source.readall())
    return digest.hexdigest()


def _sources_in(folder: str) -> Iterator[str]:
    """Every start lists hundreds of files, for which `Path.rglob` takes several times as long."""
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".cl")):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
            yield from _sources_in(entry.path)


def environment(backends: Mapping[BackendId, StartedBackend]) -> tuple[object, ...]:
    described = [
        (id, x.report.device, x.report.version, x.options, _code_of(x))
        for id, x in backends.items()
    ]
    return (sys.version, np.__version__, code_digest(__name__), *described)


def _code_of(started: StartedBackend) -> str:
    module = type(started.backend).__module__
    return "" if module == "__main__" else code_digest(module)


def data_digest(model: Path | None, location: str) -> list[str]:
    """Of a file that a model keeps weights in, beside the model or the target of its link."""
    folders = [model.parent, model.resolve().parent] if model else []
    digests = []
    for path in filter(Path.is_file, dict.fromkeys((x / location).resolve() for x in folders)):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests
