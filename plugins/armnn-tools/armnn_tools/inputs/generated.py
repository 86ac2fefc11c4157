"""The inputs of `bench`, `profile` and `compare`: those in files, or else random ones."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from armnn_core import (
    ArmnnException,
    ContainerInfo,
    InvalidArgumentException,
    Model,
    RuntimeException,
    TensorInfo,
)
from armnn_core.backend import Array

from ..hints import hints_of
from ..loading import Loader
from ..options import InputOptions
from ..report import CommandError
from ..sizes import described, usual_shapes
from . import read_sample
from .files import group_files


class Trial:
    """One run of a model, which can be made again from the same state."""

    def __init__(
        self, model: Model, loader: Loader, files: Sequence[Path], options: InputOptions
    ) -> None:
        self._model, self._sizes = model, ""
        inputs = model.inputs | loader.state_inputs(model)
        shapes = usual_shapes(inputs, model.dimension_names, loader.named_sizes)
        if files:
            first, *others = group_files(files, model.inputs, options)
            if others:
                raise CommandError(
                    f"this command takes the inputs of one run, not of {len(others) + 1}"
                )
            self.inputs: dict[str, Any] = read_sample(
                first, model.inputs, options, hints_of(model)
            ).arrays
        else:
            generator = np.random.default_rng(0)
            self.inputs = {x: _random(x, y, shapes[x], generator) for x, y in model.inputs.items()}
            self._sizes = described(inputs, model.dimension_names, shapes)
        past = {x: np.zeros(shapes[x], inputs[x].dtype) for x in inputs.keys() - model.inputs}
        model.state = self._start = past if any(x.size for x in past.values()) else {}
        self._length = model.length

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a run. Afterwards, a cache drops what the run has added."""
        try:
            yield
        except ArmnnException as error:
            if not self._sizes or isinstance(error, RuntimeException):
                raise
            raise CommandError(
                f"{error}; that was with {self._sizes}: give other sizes with --input-shape, "
                "or an input file"
            ) from error
        try:
            self._model.rewind(self._model.length - self._length)
        except InvalidArgumentException:  # It grows, but is no cache.
            self._model.state = self._start


def _random(
    name: str, info: TensorInfo, shape: tuple[int, ...], generator: np.random.Generator
) -> Array | None:
    if isinstance(info, ContainerInfo):
        if info.kind == "optional":
            return None
        raise CommandError(f'input "{name}" is a {info}, which cannot be made up; give a table')
    if info.dtype.kind == "O":
        return np.full(shape, "text", object)
    if info.dtype.kind == "b":
        return np.asarray(generator.random(shape) < 0.5)
    if info.dtype.kind not in "iu":
        return np.asarray(generator.random(shape), info.dtype)
    if info.quantization or info.dtype.itemsize == 1:
        limits = np.iinfo(info.dtype)
        return np.asarray(generator.integers(limits.min, limits.max, shape, info.dtype, True))
    # Plain wide integers are indices, tokens or masks, for which 1 is a valid value.
    return np.ones(shape, info.dtype)
