"""All the subgraphs of one model, and the resource variables that they share."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from armnn_core import ParseException

from ..backends import Target
from ..files import Array, File, described
from .description import Contents
from .held_file import HeldFile
from .subgraph import Subgraph


class Subgraphs:
    def __init__(
        self, model: str | os.PathLike[str] | bytes, target: Target, *, keeps_all_tensors: bool
    ) -> None:
        try:
            self._file = model if isinstance(model, bytes) else HeldFile(model)
        except OSError as error:
            raise ValueError(f"{error.filename} cannot be opened: {error.strerror}") from error
        self.target, self.keeps_all_tensors = target, keeps_all_tensors
        self.contents: Contents = self.describe("contents")
        self.variables: dict[str, Array] = {}
        self._subgraphs = {0: Subgraph(self, 0, self.contents.main)}

    def __getitem__(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            if not 0 <= index < self.contents.subgraph_count:
                raise ValueError(f"the model has no subgraph {index}")
            self._subgraphs[index] = Subgraph(self, int(index), self.describe("graph", int(index)))
        return self._subgraphs[index]

    @property
    def file(self) -> File:
        return self._file if isinstance(self._file, bytes) else self._file.current()

    def describe(self, function: str, *arguments: int) -> Any:
        """With a function of the module `reading`."""
        try:
            return described(
                self.file, f"litert.reading:{function}", *arguments, parser="armnn_tflite"
            )
        except ParseException as error:
            raise ValueError(str(error)) from error

    def initialized(self, initializers: Mapping[int, str]) -> dict[str, Array]:
        """The variables as they will be once those subgraphs have run."""
        variables = self.variables
        for index, has_run in initializers.items():
            if not variables.get(has_run):
                self[index].allocate()
                variables = variables | self[index].compute() | {has_run: np.array(True)}
        return variables
