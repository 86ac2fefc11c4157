"""The files beside a model in which it keeps weights."""

from collections import Counter
from pathlib import Path

from ...exceptions import ParseException
from ...graph.tensor import Array
from ..sources.source import read_bytes


class DataFiles:
    """They must lie in the folder of the `model` file. Each that is read is added to `names`.

    A model that is a link has two folders: in Hugging Face's cache, the model and its data are
    links in one folder to files in another.
    """

    def __init__(self, model: Path | None, names: set[str]) -> None:
        self._folders = [model.parent.resolve(), model.resolve().parent] if model else []
        self._names = names
        self._paths: dict[str, Path] = {}
        self._bytes_read: Counter[Path] = Counter()
        self._whole_files: dict[Path, Array] = {}

    def read(self, tensor: str, location: str, start: int, length: int) -> Array:
        """The bytes of a tensor."""
        where = f'tensor "{tensor}" keeps its data in "{location}"'
        if not self._folders:
            raise ParseException(f"{where}: load the model from its path, not from bytes")
        try:
            if not (path := self._paths.get(location)):
                path = self._paths[location] = self._found(where, location)
            if not 0 <= start <= start + length <= path.stat().st_size:
                raise ParseException(f"{where}, which has no {length} bytes at offset {start}")
            self._names.add(location)
            return self._part_of(path, start, length)
        except (OSError, ValueError) as error:
            raise ParseException(f"{where}, which cannot be read: {error}") from None

    def _found(self, where: str, location: str) -> Path:
        places = [(folder / location).resolve() for folder in self._folders]
        path = next(filter(Path.is_file, places), places[0])
        if not any(map(path.is_relative_to, self._folders)):
            raise ParseException(f"{where}, which is outside the model's folder")
        if not path.is_file():
            raise ParseException(f"{where}, but there is no such file in {self._folders[0]}")
        return path

    def _part_of(self, path: Path, start: int, length: int) -> Array:
        """Tensors that overlap share the whole file, or a small one could fill any memory."""
        self._bytes_read[path] += length
        with path.open("rb") as file:
            if self._bytes_read[path] <= (size := path.stat().st_size):
                return read_bytes(file, start, length)
            if path not in self._whole_files:
                self._whole_files[path] = read_bytes(file, 0, size)
        return self._whole_files[path][start : start + length]
