"""The zip archive: JSON records, and the raw memory of each weight. No pickle in it is read."""

import json
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np

from armnn_core import Limits, ParseException, Tensor, TensorInfo
from armnn_core.compiler.parsing import Array

from ..element_types import stored_dtype, weight_of
from .records import type_of

# Deflate cannot compress by more, so an entry that claims to be larger is damaged.
_MAX_COMPRESSION = 1032
_CHUNK_BYTES = 2**20


class Archive:
    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        self._limits = limits
        self._file_bytes = file.seek(0, 2)
        try:
            self._zip = zipfile.ZipFile(file)
        except zipfile.BadZipFile as error:
            raise ParseException(f"the .pt2 file is truncated or damaged: {error}") from None
        # All entries are in one folder, which has the name that the file was saved under.
        self._entries = {x.filename.partition("/")[2]: x for x in self._zip.infolist()}
        self._storages: dict[str, Array] = {}
        if "serialized_exported_program.json" in self._entries:
            raise ParseException(_TOO_OLD)
        if "byteorder" in self._entries and self._read("byteorder").tobytes() != b"little":
            raise ParseException("big-endian .pt2 files are not supported")

    def models(self) -> list[str]:
        """`torch.export.save` writes one, called "model"."""
        paths = [x for x in self._entries if x.startswith("models/") and x.endswith(".json")]
        if not paths:
            raise ParseException(
                "the .pt2 file has no exported program; one from AOTInductor holds only machine "
                "code, so save the model with torch.export.save"
            )
        return [path.removeprefix("models/").removesuffix(".json") for path in paths]

    def record(self, path: str) -> Any:
        return json.loads(self._read(path).tobytes())

    def extras(self) -> dict[str, str | bytes]:
        """The `extra_files` of `torch.export.save`."""
        paths = [x for x in self._entries if x.startswith("extra/") and not x.endswith("/")]
        return {path.removeprefix("extra/"): self._read(path).tobytes() for path in paths}

    def payloads(self, model: str) -> dict[str, tuple[str, Any]]:
        """The folder and the record of each parameter, buffer and constant."""
        found = {}
        for kind in "weights", "constants":
            if f"data/{kind}/{model}.pt" in self._entries:
                raise ParseException(_TOO_OLD)
            config = self.record(f"data/{kind}/{model}_{kind}_config.json")["config"]
            found.update({name: (f"data/{kind}", record) for name, record in config.items()})
        return found

    def weight(self, name: str, folder: str, record: Any) -> Tensor:
        if record["use_pickle"]:
            raise ParseException(
                f'"{name}" is stored as a pickle, which is never read: only plain tensors are '
                "supported, not tensor subclasses or script objects"
            )
        declared = type_of(record["tensor_meta"])
        dtype, (shape, strides, offset) = stored_dtype(declared.dtype), declared.layout
        self._limits.check_tensor(name, TensorInfo(shape, np.dtype(f"u{dtype.itemsize}")))
        if 0 in shape:
            return weight_of(np.zeros(shape, dtype), name)
        if (path := f"{folder}/{record['path_name']}") not in self._storages:
            self._storages[path] = self._read(path)
        storage = self._storages[path]
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides))
        if min(offset, *strides, 0) < 0 or (last + 1) * dtype.itemsize > storage.size:
            raise ParseException(f'"{name}" does not fit the {storage.size} bytes of {path}')
        steps = [stride * dtype.itemsize for stride in strides]
        array = np.ndarray(shape, dtype, storage, offset * dtype.itemsize, steps)
        return weight_of(array.view(np.uint8) != 0 if dtype.kind == "b" else array, name)

    def _read(self, path: str) -> Array:
        """In memory of its own, so that each weight can be released by itself."""
        if not (entry := self._entries.get(path)):
            raise ParseException(f"the .pt2 file is damaged: it lacks {path}")
        ratio = 1 if entry.compress_type == zipfile.ZIP_STORED else _MAX_COMPRESSION
        if entry.file_size > self._file_bytes * ratio:
            raise ParseException(f"the .pt2 file is damaged: {path} is larger than the file")
        if ratio > 1:
            self._limits.check("max_tensor_bytes", entry.file_size, f"the size of {path}")
        data = np.empty(entry.file_size, np.uint8)
        try:
            with self._zip.open(entry) as source:
                for start in range(0, data.size, _CHUNK_BYTES):
                    chunk = np.frombuffer(source.read(_CHUNK_BYTES), np.uint8)
                    data[start : start + _CHUNK_BYTES] = chunk.reshape(
                        data[start:][:_CHUNK_BYTES].shape
                    )
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise ParseException(f"the .pt2 file is damaged: {path}: {error}") from None
        return data


_TOO_OLD = (
    "the .pt2 file has its weights in a pickle, which is never read; "
    "load it and save it again with PyTorch 2.9 or later"
)
