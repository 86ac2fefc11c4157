"""Keeps what has been made of one model, and finds it again. Whatever fails costs only time."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from ..compiler.planning.library import Shelf
from ..compiler.sources.reading import opened, read_file
from ..compiler.sources.source import ModelFile, ModelSource, ParseOptions
from ..exceptions import RuntimeException
from ..graph.network import Network
from ..graph.scope import Scope
from ..graph.tensor import Array, Shape
from ..plugins.backend_id import BackendId
from ..plugins.host import StartedBackend
from .identity import code_digest, data_digest, environment
from .store import Damaged, Place, Store

_log = logging.getLogger("armnn.cache")


class SavedSource(ModelSource):
    """All that a source tells of itself. The source, and so its parser, is loaded only to build."""

    def __init__(self, summary: Mapping[str, Any], load: Callable[[], ModelSource]) -> None:
        vars(self).update(summary)
        self._load = load

    @cached_property
    def whole(self) -> ModelSource:
        return self._load()

    def build(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array], scope: Scope
    ) -> Network:
        return self.whole.build(shapes, values, scope)

    def __reduce__(self) -> Any:
        return _itself, (self.whole,)


def _itself(source: ModelSource) -> ModelSource:
    return source


class ModelCache:
    """The entry for one model, as loaded with these options on this kind of machine."""

    def __init__(
        self,
        folder: Path,
        model: ModelFile,
        options: ParseOptions,
        backends: Mapping[BackendId, StartedBackend],
        choices: object,
    ) -> None:
        """`choices` are the other options that shape a program."""
        self._model, self._options, self._backends = model, options, backends
        self.shelf = Shelf()
        with opened(model, options) as (file, label, options):
            self._path, self._content = options.path, _digest(file)
            parsing = (options.outputs, options.signature, options.limits, options.parser_options)
            identity = (self._content, parsing, choices, environment(backends))
            key = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
            outside: dict[str, object] = {"turns": self.shelf.turns} | {
                f"backend {x}": y for x, y in backends.items()
            }
            self._store = Store(folder, key, outside)
            self._source_place: Place | None = None
            self.source: ModelSource
            try:
                self._restore()
            except Exception as error:
                if not isinstance(error, FileNotFoundError):
                    _log.info("the compiled cache in %s is not used: %r", folder, error)
                self._store, self._source_place = Store(folder, key, outside), None
                self.source = read_file(file, label, options)
                parser = type(self.source).__module__
                data = {x: data_digest(self._path, x) for x in options.data_files}
                self._origin = (parser, code_digest(parser), data)

    def save(self) -> None:
        """Write the shelf's programs, unless a backend's failure has shaped them."""
        if any(started.failures for started in self._backends.values()):
            return
        source_place = self._source_place

        def entry() -> object:
            nonlocal source_place
            source_place = source_place or self._store.put(self._store.dumps(self.source))
            summary = {name: _plain(getattr(self.source, name)) for name in _SUMMARY}
            return self._origin, source_place, summary, self._store.dumps(self.shelf)

        try:
            self._store.write(entry)
            self._source_place = source_place
        except Exception as error:
            _log.info("the compiled cache was not written: %r", error, extra={"failure": error})

    def _restore(self) -> None:
        self._origin, self._source_place, summary, contents = self._store.read()
        parser, code, data = self._origin
        if code != code_digest(parser) or any(data[x] != data_digest(self._path, x) for x in data):
            raise Damaged("it was made by another parser, or from other weights")
        shelf: Shelf = self._store.loads(contents)
        if not all(entry.program.still_holds() for entry in shelf.entries):
            raise Damaged("a backend has changed its mind")
        self.source, self.shelf = SavedSource(summary, self._whole_source), shelf

    def _whole_source(self) -> ModelSource:
        """From the model's file if that is as it was, and else from the entry's copy."""
        data = self._origin[2]
        try:
            with opened(self._model, self._options) as (file, label, options):
                if _digest(file) == self._content:
                    source = read_file(file, label, options)
                    if all(data[x] == data_digest(self._path, x) for x in data):
                        return source
        except (OSError, RuntimeError):
            pass
        assert self._source_place
        try:
            return self._store.loads(self._store.fetch(self._source_place).data)
        except Damaged as error:
            raise RuntimeException(f"the model's file has changed, and {error}") from None


_SUMMARY = tuple(ModelSource.__annotations__)


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else value


def _digest(file: BinaryIO) -> str:
    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest
